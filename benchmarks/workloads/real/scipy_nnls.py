"""Solve a small non-negative least-squares problem; the solution buffer was not freed."""

import numpy as np
from scipy.optimize import nnls

RNG = np.random.default_rng(0)
A, B = RNG.random((20, 10)), RNG.random(20)


def step():
    nnls(A, B)
