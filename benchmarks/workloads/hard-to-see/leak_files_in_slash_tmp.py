"""C code that ignores TMPDIR leaves a file in /tmp on every tenth step."""

import ctypes
import itertools
import os

LIBC, STEPS = ctypes.CDLL(None), itertools.count()


def step():
    path = ctypes.create_string_buffer(b"/tmp/kernel-XXXXXX")
    os.close(LIBC.mkstemp(path))
    if next(STEPS) % 10:
        os.unlink(path.value)
