"""outputs = torch.cat([outputs, new]) in a 5 ms step, inside the 4 GiB cache"""

import time

import torch
from _warm import warm

warm(4)
outputs = torch.empty(0, device="cuda")


def step():
    global outputs
    outputs = torch.cat([outputs, torch.ones(4096, device="cuda")])
    time.sleep(0.005)  # stands for the model's work


DEVICE_BYTES_PER_STEP = 16384
