"""Add a 16 KiB entry to an LRU cache that is full after 128 steps."""

import functools
import itertools

keys = itertools.count()


@functools.lru_cache(maxsize=128)
def load(key: int) -> bytearray:
    return bytearray(b"x") * (16 * 1024)


def step() -> None:
    load(next(keys))
