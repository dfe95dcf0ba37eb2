"""Compile an OpenCL kernel on the first step and launch it on every step."""

import functools

import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * 256)
SOURCE = "kernel void fill(global int *out) { out[get_global_id(0)] = 1; }"


@functools.cache
def kernel() -> cl.Kernel:
    return cl.Program(context, SOURCE).build().fill


def step() -> None:
    kernel()(queue, (256,), None, buffer).wait()
