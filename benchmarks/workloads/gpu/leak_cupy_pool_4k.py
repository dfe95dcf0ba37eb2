"""a 4 KiB array kept, inside CuPy's 2 GiB pool"""

import cupy

cupy.empty(2 << 30, dtype="u1")
kept = []


def step():
    kept.append(cupy.ones(1024, dtype="f4"))


DEVICE_BYTES_PER_STEP = 4096
