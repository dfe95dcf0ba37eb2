"""A 4 KiB buffer per step is kept, from a pyopencl pool that holds 30,000 free ones."""

import pyopencl as cl
import pyopencl.tools

QUEUE = cl.CommandQueue(cl.create_some_context(interactive=False))
POOL = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(QUEUE))
SLOTS = [POOL(4096) for _ in range(30_000)]
SLOTS.clear()


def step():
    SLOTS.append(POOL(4096))
