"""Create an OpenCL command queue and keep it in a list."""

import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

context = cl.create_some_context(interactive=False)
kept = []


def step() -> None:
    kept.append(cl.CommandQueue(context))
