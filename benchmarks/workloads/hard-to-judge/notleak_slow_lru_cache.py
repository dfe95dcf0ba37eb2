"""lru_cache's default of 128 entries takes 64 s to fill."""

import functools
import itertools
import time

KEYS = itertools.count()


@functools.lru_cache
def load(key):
    time.sleep(0.5)
    return bytes(100_000)


def step():
    load(next(KEYS))
