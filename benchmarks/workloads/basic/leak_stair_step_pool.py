"""Serve steps from a pool that takes a new 2 MiB chunk every 200 steps, forever."""

import ctypes
import itertools

METER = "heap"
PER_STEP = 2 * 1024 * 1024 / 200

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p
CHUNK = 2 * 1024 * 1024
steps = itertools.count()


def step() -> None:
    if next(steps) % 200 == 0:
        ctypes.memset(libc.malloc(CHUNK), 1, CHUNK)
