"""Lose 4 KiB on every 50th step, as a rarely taken error path would."""

import ctypes
import itertools

METER = "heap"
PER_STEP = 4096 / 50

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p
steps = itertools.count(1)


def step() -> None:
    if next(steps) % 50 == 0:
        ctypes.memset(libc.malloc(4096), 1, 4096)
