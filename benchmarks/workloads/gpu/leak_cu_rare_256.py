"""a 256 B cuMemAlloc is not freed every 100th step"""

import itertools
from ctypes import c_size_t

from _cu import call, make, start

start()
count = itertools.count()


def step():
    buffer = make("cuMemAlloc_v2", c_size_t(256))
    if next(count) % 100:
        call("cuMemFree_v2", buffer)


DEVICE_BYTES_PER_STEP = 2.56
