"""Write a new 64 KiB OpenCL buffer and keep it in a list."""

import numpy as np
import pyopencl as cl

METER = "cl-objects"
PER_STEP = 1

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
data = np.ones(64 * 1024, np.uint8)
kept = []


def step() -> None:
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes)
    cl.enqueue_copy(queue, buffer, data)
    kept.append(buffer)
