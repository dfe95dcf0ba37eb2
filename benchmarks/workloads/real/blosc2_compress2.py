"""Compress with a two-thread context; the context (and its workers) was not destroyed."""

import blosc2

DATA = bytes(range(256)) * 8192


def step():
    blosc2.compress2(DATA, nthreads=2, typesize=4, blocksize=1 << 16)
