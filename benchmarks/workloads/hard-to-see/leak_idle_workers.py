"""Every 500th step forks a worker, which is never stopped."""

import itertools
import os
import signal

STEPS = itertools.count()


def step():
    sum(range(500))
    if next(STEPS) % 500 == 0 and not os.fork():
        signal.pause()
