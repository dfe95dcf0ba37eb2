"""One operation in a new array context each step. See README.md."""

import numpy as np
import pyopencl as cl
import pyopencl.tools
from arraycontext import PyOpenCLArrayContext

from leakmatrix import scenario


def new_array_context(svm):
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    if svm:
        allocator = cl.tools.SVMAllocator(queue.context, queue=queue)
    else:
        allocator = cl.tools.ImmediateAllocator(queue)
    return PyOpenCLArrayContext(queue, allocator=allocator)


@scenario(
    link="https://github.com/inducer/arraycontext/issues/196",
    controls={
        "context once": {"once": True},
        "ImmediateAllocator": {"svm": False},
        "caches cleared": {"clear": True},
    },
    budget=10,
)
def context_with_operation(once=False, svm=True, clear=False):
    shared = new_array_context(svm) if once else None

    def step():
        context = shared or new_array_context(svm)
        context.to_numpy(context.from_numpy(np.ones(1024, np.float32)) * 2)
        if clear:
            cl.tools.clear_first_arg_caches()

    return step
