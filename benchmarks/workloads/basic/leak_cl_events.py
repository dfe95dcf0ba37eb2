"""Retain a finished OpenCL event once too often; no Python object survives."""

import ctypes

import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
# Looking the symbol up through pyopencl's extension finds the ICD loader that it uses.
retain = ctypes.CDLL(cl._cl.__file__).clRetainEvent
retain.argtypes = [ctypes.c_void_p]


def step() -> None:
    event = cl.enqueue_marker(queue)
    event.wait()
    retain(event.int_ptr)
