"""OpenCL objects that runtime/ops_cl.py never releases. See README.md."""

import contextlib
import io

from tinygrad import Context, Device, Tensor, TinyJit
from tinygrad.device import CompileError

from leakmatrix import require, scenario

require(Device.DEFAULT == "CL", "needs the OpenCL back end")


@scenario(controls={"not timed": {"debug": 0}}, budget=10)
def timed_launch(debug=2):
    """Launches are timed under DEBUG=2, and in a BEAM search."""
    vector = Tensor.ones(16).contiguous().realize()
    add = TinyJit(lambda x: (x + 1).realize())

    def step():
        with Context(DEBUG=debug), contextlib.redirect_stdout(io.StringIO()):
            add(vector).tolist()

    return step


@scenario(raises=CompileError, budget=10)
def failed_compile():
    device = Device["CL"]
    compiler = getattr(device, "cl_compiler", None) or device.compiler
    return lambda: compiler.compile("kernel void k({")
