"""Each step keeps a copy of a list that itself grows by one entry every tenth step."""

import itertools
import time

STEPS, SNAPSHOTS = itertools.count(), []


def step():
    time.sleep(0.002)
    SNAPSHOTS.append([None] * (next(STEPS) // 10))
