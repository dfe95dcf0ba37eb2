"""A cache with a bound holds each user's history, which has none. New users become ever rarer."""

import functools
import random

DICE = random.Random(1)


@functools.lru_cache(maxsize=20_000)
def history(user):
    return []


def step():
    sum(range(2000))
    history(int(DICE.paretovariate(0.5))).append(bytes(200))
