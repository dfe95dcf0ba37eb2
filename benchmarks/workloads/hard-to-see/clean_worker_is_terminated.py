"""Now and then a worker is started and killed on purpose, which is no crash."""

import itertools
import subprocess

STEPS = itertools.count()


def step():
    if next(STEPS) % 2000 == 0:
        with subprocess.Popen(["sleep", "60"]) as worker:
            worker.kill()
