"""The re module keeps 512 patterns, which takes 26 s."""

import itertools
import re
import time

NUMBERS = itertools.count()


def step():
    time.sleep(0.05)
    re.match(f"layer{next(NUMBERS)}[.]weight", "x")
