"""Each step's entry expires after a second, so the level follows the pace of the steps."""

import collections
import time

ENTRIES = collections.deque()


def step():
    now = time.monotonic()
    ENTRIES.append((now, bytes(100)))
    while ENTRIES[0][0] < now - 1:
        ENTRIES.popleft()
    time.sleep(0.0002)
