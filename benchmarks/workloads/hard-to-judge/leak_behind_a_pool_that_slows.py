"""64 B per step are lost while a table with 3,000 possible keys fills ever more slowly."""

import ctypes
import random

DICE, TABLE, LIBC = random.Random(1), {}, ctypes.CDLL(None)


def step():
    TABLE[DICE.randrange(3000)] = bytes(20_000)
    LIBC.malloc(56)
