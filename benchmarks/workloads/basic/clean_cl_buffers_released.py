"""Write a new 64 KiB OpenCL buffer and release it."""

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
data = np.ones(64 * 1024, np.uint8)


def step() -> None:
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes)
    cl.enqueue_copy(queue, buffer, data)
    buffer.release()
