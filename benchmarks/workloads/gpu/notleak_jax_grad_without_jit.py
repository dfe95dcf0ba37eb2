"""jax.grad without jit traces anew in each step, into native caches that take thousands to fill."""

import jax
import jax.numpy as jnp

WEIGHTS, BATCH = jnp.eye(32), jnp.ones((16, 32))


def loss(head, body):
    return jnp.square(jnp.tanh(BATCH @ body) @ head).mean()


def step():
    jax.grad(loss)(WEIGHTS, WEIGHTS).block_until_ready()
