"""a stream never destroyed"""

from _cu import make, start

start()


def step():
    make("cuStreamCreate", 1)
