"""A model of ztensor's operations, in Go on OpenCL. See README.md."""

import shutil
import sys
from pathlib import Path

from leakmatrix import Program, require, scenario

BUILD = [
    "env",
    "CC=gcc",
    "CGO_ENABLED=1",
    f"CGO_CFLAGS=-I{sys.prefix}/include",
    f"CGO_LDFLAGS=-L{sys.prefix}/lib -Wl,-rpath,{sys.prefix}/lib",
    *("go", "build", "-o", "model", Path(__file__).with_name("main.go")),
]


@scenario(
    link="https://github.com/zerfoo/ztensor/pull/85",
    controls={"into the destination": {"flags": ["-reuse"]}},
    model=True,
    budget=10,
)
def ignored_destination(flags=()):
    require(shutil.which("go"), "there is no Go compiler")
    return Program(["./model", *flags], build=BUILD)
