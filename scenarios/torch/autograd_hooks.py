"""Hooks that keep what they were given. See README.md."""

import os

import torch
from torch.autograd.graph import register_multi_grad_hook, save_on_cpu

from leakmatrix import scenario

DEVICE = os.environ.get("TENSOR_DEVICE", "cpu")


@scenario(controls={"removed": {"remove": True}}, budget=5)
def hooked_parameter(remove=False):
    """A parameter of 256 KiB is trained for a step and dropped, as a model is after a trial."""

    def step():
        weight = torch.ones(256, 256, device=DEVICE, requires_grad=True)
        handle = register_multi_grad_hook([weight], lambda _: None)
        weight.square().sum().backward()
        if remove:
            handle.remove()

    return step


@scenario(controls={"mode all": {"mode": "all"}})
def hook_on_any_gradient(mode="any"):
    weight = torch.ones(4, device=DEVICE, requires_grad=True)
    register_multi_grad_hook([weight], lambda _: None, mode=mode)
    return lambda: weight.sum().backward()


@scenario(controls={"backward": {"backward": True}}, budget=5)
def offloaded_forward_pass(backward=False):
    """The tensors are on the CPU in every cell: one that is copied from a card does not leak."""
    weight = torch.ones(256, 256, requires_grad=True)

    def step():
        with save_on_cpu():
            loss = weight.exp().sum()
        if backward:
            loss.backward()

    return step
