"""cuMemHostAlloc of 4 KiB never freed"""

from ctypes import c_size_t

from _cu import make, start

start()


def step():
    make("cuMemHostAlloc", c_size_t(4096), 0)
