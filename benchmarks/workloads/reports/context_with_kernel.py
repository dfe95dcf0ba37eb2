"""https://github.com/inducer/arraycontext/issues/196, with one kernel added."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

while True:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    allocator = cl.tools.SVMAllocator(context, queue=queue)
    allocator(min(2 << 30, queue.device.max_mem_alloc_size)).enqueue_release()
    cl.array.to_device(queue, np.ones(1024, np.float32), allocator=allocator) * 2
    queue.finish()
