"""CuPy's pool with random sizes to 4 MiB, and 40 FFT lengths in its cache of 16 plans"""

import random

import cupy


def step():
    float(cupy.ones(random.randint(1, 1 << 20), dtype="f4").sum())
    cupy.fft.fft(cupy.ones(64 * random.randint(1, 40), dtype="c8"))
