"""Train a head on top of a layer that the optimizer does not own. See README.md."""

from _support import batch, realized, training
from tinygrad import nn

from leakmatrix import scenario

FROZEN, HEAD = realized([nn.Linear(256, 16), nn.Linear(16, 1)])
OPTIMIZER = nn.optim.SGD(nn.state.get_parameters(HEAD), 1e-4)


@scenario(controls={"detach": {"detach": True}}, budget=10)
def frozen_layer(detach=False):
    def step():
        with training():
            OPTIMIZER.zero_grad()
            features = FROZEN(batch(1024, 256))
            loss = HEAD(features.detach() if detach else features).square().mean().backward()
            OPTIMIZER.step()
            loss.item()

    return step
