"""a jitted JAX gradient step, with four batch sizes"""

import random

import jax
import jax.numpy as jnp

w = jnp.ones((256, 256)) / 256
batches = [jnp.ones((n, 256)) for n in (8, 16, 32, 64)]


@jax.jit
def update(w, x):
    return w - 1e-3 * jax.grad(lambda w: jnp.tanh(x @ w).mean())(w)


def step():
    global w
    w = update(w, random.choice(batches)).block_until_ready()
