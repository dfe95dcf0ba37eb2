"""cuMemAlloc of 64 KiB never freed (positive control)"""

from ctypes import c_size_t

from _cu import make, start

start()


def step():
    make("cuMemAlloc_v2", c_size_t(64 << 10))


DEVICE_BYTES_PER_STEP = 65536
