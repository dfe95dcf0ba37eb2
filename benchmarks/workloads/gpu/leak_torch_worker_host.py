"""a DataLoader worker keeps 8 x 1 KiB of host memory a batch"""

import torch
from torch.utils.data import DataLoader, IterableDataset

kept = []


class Data(IterableDataset):
    def __iter__(self):
        while True:
            kept.append(bytearray(1024))
            yield torch.randn(256)


batches = iter(DataLoader(Data(), batch_size=8, num_workers=2, pin_memory=True))


def step():
    next(batches).cuda(non_blocking=True).sum().item()
