"""Lose a 256 KiB malloc block that is never written, so only its header page is resident."""

import ctypes

METER = "heap"
PER_STEP = 256 * 1024

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p


def step() -> None:
    libc.malloc(PER_STEP)
