"""Borrow OpenCL buffers of random sizes from a pyopencl MemoryPool, whose bins fill up."""

import random

import numpy as np
import pyopencl as cl
import pyopencl.tools

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
rng = random.Random(1)
data = np.ones(256 * 1024, np.uint8)


def step() -> None:
    size = rng.randint(16 * 1024, data.nbytes)
    buffer = pool.allocate(size)
    cl.enqueue_copy(queue, buffer, data[:size])
    buffer.release()
