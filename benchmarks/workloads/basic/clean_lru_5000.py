"""Add a 1 KiB entry to an LRU cache that is full after 5000 steps."""

import functools
import itertools

keys = itertools.count()


@functools.lru_cache(maxsize=5000)
def load(key: int) -> bytearray:
    return bytearray(b"x") * 1024


def step() -> None:
    load(next(keys))
