"""Open a descriptor per step and close the oldest once 32 are open, like a connection pool."""

import collections
import os

pool = collections.deque()


def step() -> None:
    pool.append(os.open(os.devnull, os.O_RDONLY))
    if len(pool) > 32:
        os.close(pool.popleft())
