"""Start a greenlet and let it finish. On Python 3.11 its frame stack was not freed."""

import greenlet


def body():
    return 1


def step():
    greenlet.greenlet(body).switch()
