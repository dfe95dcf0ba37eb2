"""A table with 300 possible keys fills ever more slowly, and is not full when time ends."""

import random
import time

DICE, TABLE = random.Random(1), {}


def step():
    time.sleep(0.1)
    TABLE[DICE.randrange(300)] = bytes(200_000)
