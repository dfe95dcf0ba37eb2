"""Lose 1 KiB inside a thread that is joined at once, so it lands in another malloc arena."""

import ctypes
import threading

METER = "heap"
PER_STEP = 1024

libc = ctypes.CDLL(None)
libc.malloc.argtypes = [ctypes.c_size_t]
libc.malloc.restype = ctypes.c_void_p


def work() -> None:
    ctypes.memset(libc.malloc(PER_STEP), 1, PER_STEP)


def step() -> None:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
