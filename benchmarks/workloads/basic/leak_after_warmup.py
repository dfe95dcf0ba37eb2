"""Behave for 100 steps, then lose 1 KiB on every step."""

import ctypes
import itertools

METER = "heap"
PER_STEP = 1024

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p
steps = itertools.count(1)


def step() -> None:
    if next(steps) > 100:
        ctypes.memset(libc.malloc(PER_STEP), 1, PER_STEP)
