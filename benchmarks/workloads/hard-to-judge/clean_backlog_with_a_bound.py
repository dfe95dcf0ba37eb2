"""A queue that nobody reads, and that refuses more than 500,000 messages."""

import contextlib
import queue

BACKLOG = queue.Queue(maxsize=500_000)


def step():
    sum(range(2000))
    with contextlib.suppress(queue.Full):
        BACKLOG.put_nowait(bytes(100))
