"""a forked worker leaks a 64 KiB cuMemAlloc"""

import multiprocessing
from ctypes import c_size_t

import _cu

ours, theirs = multiprocessing.Pipe()


def work():
    _cu.start()
    while theirs.recv():
        _cu.make("cuMemAlloc_v2", c_size_t(64 << 10))
        theirs.send(1)


multiprocessing.get_context("fork").Process(target=work, daemon=True).start()


def step():
    ours.send(1)
    ours.recv()


DEVICE_BYTES_PER_STEP = 65536
