"""A model of ArrayFire's matmul in one short-lived thread after another, in C++ on cuBLAS."""

import os
import sys

from _model import LINK, MAIN_THREAD, program

from leakmatrix import scenario

CUDA = f"{os.environ.get('CUDA_HOME', sys.prefix)}/targets/{os.uname().machine}-linux"
CONTROLS = {**MAIN_THREAD, "handle destroyed": {"flags": ["--destroy"]}}


@scenario(link=LINK, controls=CONTROLS, model=True, budget=10)
def threads_on_cublas(flags=()):
    return program("cublas.cpp", CUDA, ["-lcublas", "-lcudart"], flags)
