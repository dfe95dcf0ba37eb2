"""Allocate and fill 1 MiB with malloc and never free it."""

import ctypes

METER = "heap"
PER_STEP = 1024 * 1024

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p


def step() -> None:
    ctypes.memset(libc.malloc(PER_STEP), 1, PER_STEP)
