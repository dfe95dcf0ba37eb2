"""a 64 KiB pinned host tensor kept"""

import torch

kept = []


def step():
    kept.append(torch.empty(64 << 10, dtype=torch.uint8, pin_memory=True))
