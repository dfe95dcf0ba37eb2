"""The input fills a table that was made in the set-up. Its references grow, and none is lost."""

import itertools

INPUT, TABLE, STEPS = bytearray(1000), [None] * 500_000, itertools.count()


def step():
    TABLE[next(STEPS) % len(TABLE)] = INPUT
