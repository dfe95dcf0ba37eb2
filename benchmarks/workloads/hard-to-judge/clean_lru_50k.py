"""An lru_cache of 50,000 entries, which slow steps do not fill within the horizon."""

import functools
import itertools
import time

KEYS = itertools.count()


@functools.lru_cache(maxsize=50_000)
def load(key):
    return bytes(500)


def step():
    time.sleep(0.0002)
    load(next(KEYS))
