"""https://github.com/inducer/arraycontext/issues/196, as an endless loop."""

import pyopencl as cl
import pyopencl.tools

while True:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    allocator = cl.tools.SVMAllocator(context, queue=queue)
    allocator(min(2 << 30, queue.device.max_mem_alloc_size)).enqueue_release()
    queue.finish()
