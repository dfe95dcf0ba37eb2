"""Add a 4 KiB entry to an LRU cache that is full after 1000 steps."""

import functools
import itertools

keys = itertools.count()


@functools.lru_cache(maxsize=1000)
def load(key: int) -> bytearray:
    return bytearray(b"x") * (4 * 1024)


def step() -> None:
    load(next(keys))
