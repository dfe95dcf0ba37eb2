"""Copy gathered rows into a slice of a parameter. See README.md."""

import random

import _support  # noqa: F401
from tinygrad import Tensor

from leakmatrix import scenario

ROWS, COLUMNS, PICKS = 1024, 16, 32
RANDOM = random.Random(0)


def new_tensors():
    """The parameter, and the numbers of the rows to gather from it."""
    weights = Tensor.ones(ROWS, COLUMNS).contiguous().realize()
    return weights, Tensor(RANDOM.choices(range(ROWS), k=PICKS)).realize()


def train(weights):
    """One step of gradient descent. Reading the loss waits for the device."""
    loss = weights.square().mean()
    (gradient,) = loss.gradient(weights)
    loss.item()
    weights.assign(weights - 0.01 * gradient).realize()


def assign(weights, picks, start, count):
    weights[start : start + count, :] = weights[picks[:count], :]


def assign_in_fixed_shapes(weights, picks, start, count):
    """The same assignment with the positions passed as data, so that one kernel serves all."""
    start, count = Tensor([start]), Tensor([count])
    rows = Tensor.arange(ROWS)
    offsets = rows - start
    inside = ((offsets >= 0) & (offsets < count)).unsqueeze(1)
    gathered = weights[picks].contiguous()[offsets.clip(0, PICKS - 1)]
    weights.assign(inside.where(gathered, weights)).realize()


@scenario(controls={"fixed shapes": {"copy_rows": assign_in_fixed_shapes}}, budget=10)
def moving_slice(copy_rows=assign):
    weights, picks = new_tensors()

    def step():
        train(weights)
        copy_rows(weights, picks, RANDOM.randrange(ROWS - PICKS), RANDOM.randint(1, PICKS))

    return step


@scenario(budget=10)
def constant_slice():
    weights, picks = new_tensors()

    def step():
        train(weights)
        assign(weights, picks, 0, PICKS)

    return step


@scenario(controls={"realize": {"realize": True}}, budget=10)
def constant_slice_alone(realize=False):
    """With no training step between assignments, nothing reads the parameter."""
    weights, picks = new_tensors()

    def step():
        assign(weights, picks, 0, PICKS)
        if realize:
            weights.realize()

    return step
