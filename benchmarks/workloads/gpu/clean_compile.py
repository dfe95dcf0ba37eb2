"""torch.compile, with three batch sizes"""

import random

import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
x, y = torch.randn(64, 256, device="cuda"), torch.randint(10, (64,), device="cuda")
losses = []
compiled = torch.compile(model)


def step():
    optimizer.zero_grad()
    compiled(
        torch.randn(random.choice([16, 32, 64]), 256, device="cuda")
    ).square().mean().backward()
    optimizer.step()
