"""Build a 16 MiB table on the first step and reuse it afterwards."""

import functools

import numpy as np

SIZE = 16 * 1024 * 1024


@functools.cache
def table() -> np.ndarray:
    return np.ones(SIZE, np.uint8)


def step() -> None:
    table()[:64].sum()
