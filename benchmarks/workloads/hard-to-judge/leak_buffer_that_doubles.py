"""100 B per step go into a buffer that doubles whenever it is full, and is never written."""

import itertools

USED, BUFFER = itertools.count(0, 100), [bytes(100)]


def step():
    if next(USED) >= len(BUFFER[0]):
        BUFFER[0] = bytes(2 * len(BUFFER[0]))
    sum(range(1000))
