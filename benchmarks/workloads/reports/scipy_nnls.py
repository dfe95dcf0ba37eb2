"""https://github.com/scipy/scipy/issues/23563"""

import numpy as np
from scipy.optimize import nnls

rng = np.random.default_rng(0)
A, b = rng.random((20, 10)), rng.random(20)

for _ in range(1_000_000):
    nnls(A, b)
