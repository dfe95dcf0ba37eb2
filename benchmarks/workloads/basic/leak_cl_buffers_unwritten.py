"""Retain an unwritten 1 MiB OpenCL buffer once too often; no Python object survives."""

import ctypes

import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

context = cl.create_some_context(interactive=False)
# Looking the symbol up through pyopencl's extension finds the ICD loader that it uses.
retain = ctypes.CDLL(cl._cl.__file__).clRetainMemObject
retain.argtypes = [ctypes.c_void_p]


def step() -> None:
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1024 * 1024)
    retain(buffer.int_ptr)
