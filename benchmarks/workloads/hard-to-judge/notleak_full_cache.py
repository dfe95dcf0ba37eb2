"""A full cache with entries of varied sizes: its level wanders, and is bounded."""

import collections
import random
import time

DICE = random.Random(5)
CACHE = collections.deque((bytes(DICE.randrange(1000, 200_000)) for _ in range(256)), maxlen=256)


def step():
    time.sleep(0.5)
    CACHE.append(bytes(DICE.randrange(1000, 200_000)))
