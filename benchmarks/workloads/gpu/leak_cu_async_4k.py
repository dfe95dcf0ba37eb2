"""cuMemAllocAsync of 4 KiB never freed, inside a 2 GiB driver pool"""

from ctypes import c_size_t

from _cu import call, make, start, warm_async_pool

start()
warm_async_pool(2 << 30)


def step():
    make("cuMemAllocAsync", c_size_t(4096), None)
    call("cuCtxSynchronize")


DEVICE_BYTES_PER_STEP = 4096
