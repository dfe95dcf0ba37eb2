"""Models of ArrayFire's matmul in short-lived threads, in C++. See docs/leaks/arrayfire.md."""

import os
import shutil
import sys
from pathlib import Path

from leakmatrix import Program, require, scenario

LINK = "https://github.com/arrayfire/arrayfire/issues/3286"
MAIN_THREAD = {"main thread": {"flags": ["--main-thread"]}}
CUDA = Path(os.environ.get("CUDA_HOME", sys.prefix), f"targets/{os.uname().machine}-linux")

require(shutil.which("c++"), "there is no C++ compiler")


def program(source, prefix, libraries, flags):
    build = ["c++", "-pthread", "-o", "model", Path(__file__).with_name(source)]
    build += [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *libraries]
    return Program(["./model", *flags], build=build)


@scenario(
    link=LINK,
    controls={**MAIN_THREAD, "handle destroyed": {"flags": ["--destroy"]}},
    model=True,
    budget=10,
)
def threads_on_cublas(flags=()):
    require((CUDA / "include/cublas_v2.h").exists(), "there is no cuBLAS")
    return program("cublas.cpp", CUDA, ["-lcublas", "-lcudart"], flags)


@scenario(link=LINK, controls=MAIN_THREAD, model=True, budget=10)
def threads_on_opencl(flags=()):
    return program("opencl.cpp", sys.prefix, ["-lOpenCL"], flags)
