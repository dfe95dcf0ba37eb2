"""A thread keeps a record every 5 ms, whatever the steps do."""

import threading
import time

RECORDS = []


def watch():
    while True:
        RECORDS.append(bytes(20_000))
        time.sleep(0.005)


threading.Thread(target=watch, daemon=True).start()


def step():
    time.sleep(0.0001)
