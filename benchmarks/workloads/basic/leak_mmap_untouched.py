"""Map 64 KiB of anonymous memory and never write or unmap it."""

import ctypes
import mmap

METER = "mapped"
PER_STEP = 64 * 1024

libc = ctypes.CDLL(None)
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mmap.restype = ctypes.c_void_p
PROT = mmap.PROT_READ | mmap.PROT_WRITE
FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS


def step() -> None:
    libc.mmap(None, PER_STEP, PROT, FLAGS, -1, 0)
