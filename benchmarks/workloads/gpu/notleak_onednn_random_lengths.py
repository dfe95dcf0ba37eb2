"""oneDNN keeps a primitive for each shape, up to 1,024 of them."""

import random
import time

import torch

torch.set_num_threads(1)
LAYER = torch.nn.Conv1d(16, 16, 5)


def step():
    time.sleep(0.05)  # stands for the rest of the model
    with torch.no_grad():
        LAYER(torch.randn(4, 16, random.randint(400, 4000)))
