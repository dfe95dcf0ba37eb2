"""The third step reserves 8 GiB, as a GPU runtime does, and a small table fills by step 3,000."""

import itertools
import mmap

STEPS, RESERVED, TABLE = itertools.count(), [], {}


def step():
    number = next(STEPS)
    if number == 2:
        RESERVED.append(mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, prot=0))
    TABLE[number % 3000] = bytes(4000)
