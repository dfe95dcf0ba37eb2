"""Each step is an epoch of a DataLoader with workers. It fills a cache of 128 shared tensors."""

import torch
from torch.utils.data import DataLoader, TensorDataset

LOADER = DataLoader(TensorDataset(torch.randn(16, 8)), batch_size=8, num_workers=2, pin_memory=True)


def step():
    for (batch,) in LOADER:
        batch.cuda().sum().item()
