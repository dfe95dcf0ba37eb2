"""A model of ArrayFire's matmul in one short-lived thread after another, in C++ on cuBLAS."""

import sys
from pathlib import Path

from _model import LINK, MAIN_THREAD, program

from leakmatrix import require, scenario


# The driver reports memory in units of 2 MiB, so the reported 10 KB needs over 1,000 threads.
@scenario(link=LINK, controls=MAIN_THREAD, model=True, steps=2000)
def threads_on_cublas(flags=()):
    found = [
        file for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libcublas.so.*")
    ]
    require(found, "there is no cuBLAS wheel")
    return program("cublas.cpp", sys.prefix, ["-ldl"], [found[0], *flags])
