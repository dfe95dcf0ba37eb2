"""An error path, taken at random in one slow step of ten, keeps 1 MiB. Try other seeds too."""

import random
import time

DICE, KEPT = random.Random(2), []


def step():
    time.sleep(0.5)
    if DICE.random() < 0.1:
        KEPT.append(bytes(1 << 20))
