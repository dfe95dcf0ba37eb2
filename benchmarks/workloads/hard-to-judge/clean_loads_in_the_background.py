"""A thread loads 120 MiB over the first 3 s, while the steps cost next to nothing."""

import threading
import time

SHARDS = []


def load():
    for _ in range(600):
        SHARDS.append(bytes(200_000))
        time.sleep(0.005)


threading.Thread(target=load).start()


def step():
    time.sleep(0)
