"""a 1 MiB tensor kept in a 50 ms step, inside the 4 GiB cache"""

import time

import torch
from _warm import warm

warm(4)
kept = []


def step():
    kept.append(torch.ones(1048576 // 4, device="cuda"))
    time.sleep(0.05)  # stands for the model's work


DEVICE_BYTES_PER_STEP = 1048576
