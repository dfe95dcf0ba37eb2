"""The last 20 blocks of shared memory are kept, and older ones unlinked."""

import collections
from multiprocessing import shared_memory

RECENT = collections.deque()


def step():
    RECENT.append(shared_memory.SharedMemory(create=True, size=65536))
    RECENT[-1].buf[0] = 1
    if len(RECENT) > 20:
        RECENT.popleft().unlink()
