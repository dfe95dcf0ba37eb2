"""A deque has a bound, but a terabyte would fit within it."""

import collections

RECENT = collections.deque(maxlen=10**9)


def step():
    RECENT.append(bytes(1000))
