"""What tinygrad's users run all day, at small sizes. See README.md."""

import itertools
import pickle

from _support import batch, realized, training
from tinygrad import Tensor, TinyJit, Variable, nn

from leakmatrix import scenario

WIDTH, CONTEXT = 16, 32
MODEL = realized([nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)])


def forward(rows):
    return MODEL[1](MODEL[0](rows).relu())


@scenario(budget=10)
def jitted_training():
    optimizer = nn.optim.SGD(nn.state.get_parameters(MODEL), 1e-4)

    @TinyJit
    def train(rows):
        with training():
            optimizer.zero_grad()
            loss = forward(rows).square().mean().backward()
            return loss.realize(*optimizer.schedule_step())

    return lambda: train(batch(64, WIDTH).realize()).item()


@scenario(budget=10)
def inference():
    return lambda: forward(batch(64, WIDTH)).tolist()


@scenario(budget=10)
def generation():
    """Each output is the next input, and attends to a cache up to a symbolic position."""
    cache = Tensor.zeros(CONTEXT, WIDTH).contiguous().realize()
    state = batch(1, WIDTH).realize()
    positions = itertools.cycle(range(1, CONTEXT))

    @TinyJit
    def advance(last, position):
        cache[position : position + 1].assign(MODEL[0](last)).realize()
        return cache[: position + 1].sum(0, keepdim=True).tanh().realize()

    def step():
        nonlocal state
        state = advance(state, Variable("position", 1, CONTEXT - 1).bind(next(positions)))
        state.tolist()

    return step


@scenario(budget=10)
def checkpoints():
    """Through pickle, since `safe_save` needs clang whatever the back end."""

    def step():
        saved = pickle.dumps(nn.state.get_state_dict(MODEL))
        nn.state.load_state_dict(MODEL, pickle.loads(saved), verbose=False)
        forward(batch(64, WIDTH)).tolist()

    return step
