"""Transpose a device array. See README.md."""

import numpy as np
from numba import cuda

from leakmatrix import scenario

np.row_stack = np.vstack  # numba-cuda 0.30.4 needs this name, which NumPy 2.5 has dropped


@scenario(controls={"on the host": {"on_host": True}})
def transpose(on_host=False):
    matrix = cuda.to_device(np.ones((64, 64), "f4"))

    def step():
        result = cuda.to_device(matrix.copy_to_host().T) if on_host else matrix.T
        result.copy_to_host()

    return step
