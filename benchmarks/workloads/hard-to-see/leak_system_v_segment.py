"""A System V segment per step is never removed. No process maps it."""

import ctypes

LIBC = ctypes.CDLL(None, use_errno=True)


def step():
    if LIBC.shmget(0, 4096, 0o600) < 0:
        raise OSError(ctypes.get_errno(), "shmget failed")
