"""Take the gradient of a tensor that outlives the step. See README.md."""

import _support  # noqa: F401
from tinygrad import Context, Tensor

from leakmatrix import scenario


@scenario(controls={"TRACEMETA=0": {"trace": 0}}, steps=600)
def gradient_metadata(trace=1):
    with Context(TRACEMETA=trace):
        weights = Tensor.ones(16).contiguous().realize()
        yield lambda: weights.square().mean().gradient(weights)
