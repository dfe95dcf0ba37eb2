"""a DataLoader with two workers and pinned memory"""

import torch
from torch.utils.data import DataLoader, IterableDataset

kept = []


class Data(IterableDataset):
    def __iter__(self):
        while True:
            yield torch.randn(256)


batches = iter(DataLoader(Data(), batch_size=8, num_workers=2, pin_memory=True))


def step():
    next(batches).cuda(non_blocking=True).sum().item()
