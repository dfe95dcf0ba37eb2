"""Solves on a coarse grid, then on a fine one, then on a middling one for the plots."""

import time

import numpy as np


def relax(size, sweeps):
    grid = np.ones((size, size))
    for sweep in range(sweeps):
        row = 1 + sweep % (size - 2)
        grid[row] = (grid[row - 1] + grid[row + 1]) / 2
        time.sleep(0.005)
    return float(grid[1].mean())


print("coarse", relax(700, 400))
print("fine", relax(3600, 500))
print("plots", relax(2000, 500))
