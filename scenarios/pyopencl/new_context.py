"""A new context and queue each step, as a test suite makes them. See ../arraycontext/README.md."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
from pyopencl.characterize import has_coarse_grain_buffer_svm as has_svm

from leakmatrix import require, scenario

LINK = "https://github.com/inducer/arraycontext/issues/196"
CONTROLS = {"context once": {"once": True}, "ImmediateAllocator": {"svm": False}}
BLOCK = 2 << 30

require(has_svm(cl.get_platforms()[0].get_devices()[0]), "the device has no shared virtual memory")


def new_queue():
    """With its context, since Intel's runtime refuses `queue.context` once that is dropped."""
    context = cl.create_some_context(interactive=False)
    return context, cl.CommandQueue(context)


def allocate_and_release(context, queue, svm):
    """The loop of the report. Returns the allocator that it made."""
    size = min(BLOCK, queue.device.max_mem_alloc_size)
    if svm:
        allocator = cl.tools.SVMAllocator(context, queue=queue)
        allocator(size).enqueue_release()
    else:
        allocator = cl.tools.ImmediateAllocator(queue)
        allocator(size).release()
    queue.finish()
    return allocator


@scenario(link=LINK, controls=CONTROLS, budget=10)
def context_with_svm(once=False, svm=True):
    shared = new_queue() if once else None
    return lambda: allocate_and_release(*(shared or new_queue()), svm)


@scenario(link=LINK, controls={**CONTROLS, "caches cleared": {"clear": True}}, budget=10)
def context_with_kernel(once=False, svm=True, clear=False):
    shared = new_queue() if once else None

    def step():
        context, queue = shared or new_queue()
        allocator = allocate_and_release(context, queue, svm)
        cl.array.to_device(queue, np.ones(1024, np.float32), allocator=allocator) * 2
        queue.finish()
        if clear:
            cl.tools.clear_first_arg_caches()

    return step
