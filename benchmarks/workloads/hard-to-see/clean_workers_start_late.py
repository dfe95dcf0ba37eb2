"""A process of 400 MiB forks twelve idle workers at step 100, as torch.compile does."""

import itertools
import multiprocessing

MODEL, STEPS, POOLS = bytearray(b"x") * (400 << 20), itertools.count(), []


def step():
    sum(range(500))
    if next(STEPS) == 100:
        POOLS.append(multiprocessing.get_context("fork").Pool(12))
