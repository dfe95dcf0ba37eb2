"""A model of ArrayFire's matmul in one short-lived thread after another, in C++ on OpenCL."""

import sys

from _model import LINK, MAIN_THREAD, program

from leakmatrix import scenario


@scenario(link=LINK, controls=MAIN_THREAD, model=True, budget=10)
def threads_on_opencl(flags=()):
    return program("opencl.cpp", sys.prefix, ["-lOpenCL"], flags)
