"""np.diag assigns through .flat, which kept references in NumPy 2.4.0."""

import numpy as np

V = np.arange(64.0)


def step():
    np.diag(V)
