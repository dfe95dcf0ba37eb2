"""The everyday OpenCL objects: each is made, used and dropped, in one context."""

import random

import numpy as np
import pyopencl as cl
import pyopencl.tools

from leakmatrix import require, scenario

CONTEXT = cl.create_some_context(interactive=False)
QUEUE = cl.CommandQueue(CONTEXT)
DATA = np.ones(4096, np.float32)
READ_WRITE = cl.mem_flags.READ_WRITE
SOURCE = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"


def new_buffer():
    return cl.Buffer(CONTEXT, READ_WRITE, DATA.nbytes)


@scenario
def buffers():
    return lambda: cl.enqueue_copy(QUEUE, new_buffer(), DATA)


@scenario
def maps():
    buffer = new_buffer()

    def step():
        view, _ = cl.enqueue_map_buffer(
            QUEUE, buffer, cl.map_flags.WRITE, 0, DATA.shape, DATA.dtype
        )
        view[:] = DATA
        view.base.release(QUEUE).wait()

    return step


@scenario
def events():
    on_pocl_cuda = "Portable" in QUEUE.device.platform.name and "NVIDIA" in QUEUE.device.vendor
    require(not on_pocl_cuda, "pocl-cuda aborts when a command waits for a user event")

    def step():
        gate = cl.UserEvent(CONTEXT)
        marker = cl.enqueue_marker(QUEUE, wait_for=[gate])
        gate.set_status(cl.command_execution_status.COMPLETE)
        marker.wait()

    return step


@scenario(budget=10)
def programs():
    buffer = new_buffer()

    def step():
        kernel = cl.Kernel(cl.Program(CONTEXT, SOURCE).build(), "twice")
        kernel(QUEUE, DATA.shape, None, buffer).wait()

    return step


@scenario
def queues():
    return lambda: cl.enqueue_marker(cl.CommandQueue(CONTEXT)).wait()


@scenario
def images():
    require(QUEUE.device.image_support, "the device has no images")
    rgba = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)

    def step():
        image = cl.create_image(CONTEXT, READ_WRITE, rgba, shape=(32, 32))
        cl.enqueue_copy(QUEUE, image, DATA, origin=(0, 0), region=(32, 32))

    return step


@scenario
def pools():
    """A whole pool each step: it must give back the blocks that it holds when it is dropped."""
    sizes = random.Random(0)

    def step():
        pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(QUEUE))
        part = DATA[: sizes.randint(1, DATA.size)]
        cl.enqueue_copy(QUEUE, pool.allocate(part.nbytes), part)

    return step
