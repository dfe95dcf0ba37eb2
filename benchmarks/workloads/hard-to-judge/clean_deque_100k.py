"""Full after 100,000 cheap steps."""

import collections
import time

RECENT = collections.deque(maxlen=100_000)


def step():
    sum(range(2000))
    RECENT.append(time.time())
