"""What the two models of ArrayFire's matmul share. See README.md."""

import shutil
from pathlib import Path

from leakmatrix import Program, require

LINK = "https://github.com/arrayfire/arrayfire/issues/3286"
MAIN_THREAD = {"main thread": {"flags": ["--main-thread"]}}


def program(source, prefix, libraries, flags):
    """Build `source` against the headers and libraries under `prefix`."""
    require(shutil.which("g++"), "there is no C++ compiler")
    build = ["g++", "-pthread", "-o", "model", Path(__file__).with_name(source)]
    build += [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *libraries]
    return Program(["./model", *flags], build=build)
