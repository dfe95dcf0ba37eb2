"""A named block of shared memory per step is closed, and never unlinked."""

from multiprocessing import shared_memory


def step():
    block = shared_memory.SharedMemory(create=True, size=4096)
    block.buf[0] = 1
    block.close()
