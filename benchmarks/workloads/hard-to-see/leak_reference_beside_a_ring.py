"""A ring holds the last 500 references to a closure's input, and every 20th call loses one."""

import collections
import ctypes
import itertools


def make():
    batch, recent, steps = {"x": bytearray(1000)}, collections.deque(maxlen=500), itertools.count()

    def step():
        recent.append(batch["x"])
        if next(steps) % 20 == 0:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(batch["x"]))

    return step


step = make()
