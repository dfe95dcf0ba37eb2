"""Feed a TinyJit its own output, as token generation does. See README.md."""

from _support import batch
from tinygrad import Device, TinyJit

from leakmatrix import require, scenario

require(Device.DEFAULT == "CUDA", "needs the CUDA back end")


@scenario(controls={"cloned first": {"clone": True}}, budget=10)
def fed_back(clone=False):
    advance = TinyJit(lambda state: (state + 1).realize())
    state = batch(1, 16).realize()

    def step():
        nonlocal state
        state = advance(state.clone().realize() if clone else state)
        state.tolist()

    return step
