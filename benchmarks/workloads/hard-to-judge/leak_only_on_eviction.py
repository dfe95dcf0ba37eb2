"""A filling cache's entries hold memory that nothing frees when they are dropped."""

import collections
import ctypes

RECENT, LIBC = collections.deque(maxlen=300_000), ctypes.CDLL(None)


def step():
    sum(range(2000))
    RECENT.append((LIBC.malloc(200), bytes(500)))
