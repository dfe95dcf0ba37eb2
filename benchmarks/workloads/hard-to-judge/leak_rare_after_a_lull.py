"""An error path keeps 1 MiB every 3,000 steps, but not between steps 10,000 and 24,000."""

import itertools

STEPS, KEPT = itertools.count(1), []


def step():
    sum(range(500))
    number = next(STEPS)
    if number % 3000 == 0 and not 10_000 < number < 24_000:
        KEPT.append(bytes(1 << 20))
