"""Take a reference to a new object and never drop it, as a buggy C extension would."""

import ctypes

METER = "heap"
PER_STEP = 128  # 95 bytes of data and 33 of object overhead

incref = ctypes.pythonapi.Py_IncRef
incref.argtypes = [ctypes.py_object]
incref.restype = None


def step() -> None:
    incref(bytes(95))
