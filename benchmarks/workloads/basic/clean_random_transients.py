"""Keep the last eight scratch arrays, each of a random size up to 2 MiB."""

import collections
import random

import numpy as np

rng = random.Random(2)
scratch = collections.deque(maxlen=8)


def step() -> None:
    scratch.append(np.ones(rng.randrange(1, 2 << 20), np.uint8))
