"""1 MiB per slow step, while the last batch of 1 to 100 MiB is kept."""

import random
import time

DICE, KEPT, LAST = random.Random(3), [], [None]


def step():
    time.sleep(0.5)
    LAST[0] = bytes(DICE.randrange(1 << 20, 100 << 20))
    KEPT.append(bytes(1 << 20))
