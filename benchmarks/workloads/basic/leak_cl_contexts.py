"""Create an OpenCL context and keep it in a list."""

import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

devices = cl.create_some_context(interactive=False).devices
kept = []


def step() -> None:
    kept.append(cl.Context(devices))
