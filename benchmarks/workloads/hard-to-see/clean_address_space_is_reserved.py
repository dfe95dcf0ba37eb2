"""At step 50 a runtime reserves 256 GiB of addresses, once."""

import itertools
import mmap

STEPS, KEPT = itertools.count(), []


def step():
    if next(STEPS) == 50:
        KEPT.append(mmap.mmap(-1, 256 << 30, mmap.MAP_PRIVATE, prot=0))
