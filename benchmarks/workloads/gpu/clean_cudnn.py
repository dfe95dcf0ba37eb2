"""cuDNN's benchmark mode, over 24 random image sizes"""

import random

import torch
from torch import nn

torch.backends.cudnn.benchmark = True
model = nn.Sequential(
    nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3)
).cuda()


def step():
    side = 32 + 4 * random.randrange(24)
    model.zero_grad()
    model(torch.randn(8, 3, side, side, device="cuda")).mean().backward()
