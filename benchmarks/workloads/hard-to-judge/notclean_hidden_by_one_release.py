"""1 MiB per slow step; a warm-up buffer of 200 MiB is given back at step 35."""

import time

WARM, KEPT = [bytes(200 << 20)], []


def step():
    time.sleep(0.5)
    KEPT.append(bytes(1 << 20))
    if len(KEPT) == 35:
        WARM.clear()
