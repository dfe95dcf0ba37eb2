"""Create and release an OpenCL context, queue and buffer."""

import numpy as np
import pyopencl as cl

devices = cl.create_some_context(interactive=False).devices
data = np.ones(4096, np.uint8)


def step() -> None:
    context = cl.Context(devices)
    queue = cl.CommandQueue(context)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes)
    cl.enqueue_copy(queue, buffer, data)
    queue.finish()
