"""Three early steps compile for 8 s each and keep the result. The others are cheap."""

import itertools
import time

STEPS, COMPILED = itertools.count(), []


def step():
    if next(STEPS) in (1, 2, 8):
        time.sleep(8)
        COMPILED.append(bytes(30 << 20))
