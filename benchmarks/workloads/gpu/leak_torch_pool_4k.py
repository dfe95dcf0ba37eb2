"""a 4 KiB tensor kept, inside torch's 4 GiB cache"""

import torch
from _warm import warm

warm(4)
kept = []


def step():
    kept.append(torch.ones(4096 // 4, device="cuda"))


DEVICE_BYTES_PER_STEP = 4096
