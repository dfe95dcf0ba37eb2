"""Do light work while a background thread keeps replacing blocks of up to 1 MiB."""

import collections
import random
import threading
import time

rng = random.Random(1)
recent = collections.deque(maxlen=4)


def churn() -> None:
    while True:
        recent.append(bytearray(b"x") * rng.randrange(1, 1 << 20))
        time.sleep(0.001)


threading.Thread(target=churn, daemon=True).start()


def step() -> None:
    time.sleep(0.0001)
