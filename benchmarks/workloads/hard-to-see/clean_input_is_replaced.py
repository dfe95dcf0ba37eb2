"""Each step replaces one input and resizes another in place, which fails if it is held twice."""

import numpy as np

STATE, SCRATCH = np.ones(100), np.ones(100)


def step():
    global STATE
    STATE = STATE + 1
    SCRATCH.resize(300 - len(SCRATCH))
