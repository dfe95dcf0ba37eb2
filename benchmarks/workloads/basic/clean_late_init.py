"""Build a 4 MiB table once, on step 150."""

import itertools

import numpy as np

steps = itertools.count(1)
tables = []


def step() -> None:
    if next(steps) == 150:
        tables.append(np.ones(4 << 20, np.uint8))
