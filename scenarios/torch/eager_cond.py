"""Call torch.cond without torch.compile, on a tensor that needs a gradient.

See README.md.
"""

import os

import torch

from leakmatrix import scenario

DEVICE = os.environ.get("TENSOR_DEVICE", "cpu")


@scenario(controls={"no saved output": {"branches": (torch.sin, torch.cos)}}, budget=10)
def eager_cond(branches=(torch.exp, torch.tanh)):
    weight = torch.ones(8, device=DEVICE, requires_grad=True)
    return lambda: torch.cond(weight.sum() > 0, *branches, (weight,))
