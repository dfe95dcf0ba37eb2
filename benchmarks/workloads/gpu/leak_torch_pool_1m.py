"""a 1 MiB tensor kept; cheap steps outgrow the 4 GiB cache"""

import torch
from _warm import warm

warm(4)
kept = []


def step():
    kept.append(torch.ones(1048576 // 4, device="cuda"))


DEVICE_BYTES_PER_STEP = 1048576
