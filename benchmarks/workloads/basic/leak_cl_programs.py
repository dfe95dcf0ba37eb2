"""Create an OpenCL program from source and keep it in a list."""

import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

context = cl.create_some_context(interactive=False)
SOURCE = "kernel void fill(global int *out) { out[get_global_id(0)] = 1; }"
kept = []


def step() -> None:
    # cl.Program waits for build() to create the object, and building is slow.
    kept.append(cl._cl._Program(context, SOURCE))
