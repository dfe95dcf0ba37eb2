"""Sixteen workers are forked, one per step from step 30 on, from a process that holds 100 MiB."""

import itertools
import os
import time

STEPS, MODEL = itertools.count(), b"x" * (100 << 20)


def step():
    time.sleep(0.02)
    if 30 <= next(STEPS) < 46 and not os.fork():
        time.sleep(1000)
