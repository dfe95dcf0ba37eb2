"""Lose 512 bytes per step while eight scratch arrays of up to 2 MiB come and go."""

import collections
import ctypes
import random

import numpy as np

METER = "heap"
PER_STEP = 512

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p
rng = random.Random(1)
scratch = collections.deque(maxlen=8)


def step() -> None:
    scratch.append(np.ones(rng.randrange(1, 2 << 20), np.uint8))
    ctypes.memset(libc.malloc(PER_STEP), 1, PER_STEP)
