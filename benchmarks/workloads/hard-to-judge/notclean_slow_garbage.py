"""Each slow step drops 200 KiB in a cycle. Some 140 MiB pile up before Python collects."""

import time


def step():
    time.sleep(0.25)
    cycle = [bytes(200 << 10)]
    cycle.append(cycle)
