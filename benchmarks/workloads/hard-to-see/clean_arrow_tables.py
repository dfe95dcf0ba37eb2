"""Arrow arrays of random sizes, of which the last 50 are kept."""

import collections
import random

import pyarrow as pa

RANDOM, RECENT = random.Random(0), collections.deque(maxlen=50)


def step():
    RECENT.append(pa.repeat(1, RANDOM.randint(1, 4000)))
