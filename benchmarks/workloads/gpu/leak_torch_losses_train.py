"""losses.append(loss) after backward: one 512 B block and the graph's host nodes"""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
x, y = torch.randn(64, 256, device="cuda"), torch.randint(10, (64,), device="cuda")
losses = []


def step():
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss)


DEVICE_BYTES_PER_STEP = 512
