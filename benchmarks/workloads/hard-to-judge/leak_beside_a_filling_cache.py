"""32 B per step are lost, beside a cache that takes a hundred times that until it is full."""

import ctypes
import functools
import itertools

KEYS, LIBC = itertools.count(), ctypes.CDLL(None)


@functools.lru_cache(maxsize=200_000)
def load(key):
    return bytes(3000)


def step():
    sum(range(2000))
    load(next(KEYS))
    LIBC.malloc(16)
