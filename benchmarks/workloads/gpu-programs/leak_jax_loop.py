"""Fits a small network with JAX, and averages its last weights."""

import os
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np


def loss_of(params, inputs):
    outputs = jnp.tanh(inputs @ params["encode"]) @ params["decode"]
    return jnp.mean((outputs - inputs) ** 2)


@jax.jit
def update(params, inputs):
    loss, grads = jax.value_and_grad(loss_of)(params, inputs)
    return jax.tree.map(lambda weight, grad: weight - 0.1 * grad, params, grads), loss


rng = np.random.default_rng(0)


def normal(rows):
    return jnp.asarray(rng.standard_normal((rows, 256), dtype=np.float32))


params = {"encode": normal(256) / 16, "decode": normal(256) / 16}
params, _ = update(params, normal(32))  # compiles
losses, snapshots = [], []
deadline = time.monotonic() + 12
while time.monotonic() < deadline:
    time.sleep(0.012)  # stands for reading from disk
    params, loss = update(params, normal(32))
    losses.append(float(loss))
    snapshots.append(params)

average = jax.tree.map(lambda *weights: sum(weights) / len(weights), *snapshots[-10:])
print(f"{len(losses)} steps on {jax.default_backend()}, loss {float(loss_of(average, normal(32)))}")
