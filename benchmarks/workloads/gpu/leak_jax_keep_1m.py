"""a 1 MiB array kept in a 2 ms step, inside JAX's default preallocation"""

import time

import jax.numpy as jnp

x = jnp.ones(1048576 // 4)
kept = []


def step():
    kept.append((x + 1).block_until_ready())
    time.sleep(0.002)  # stands for the model's work


DEVICE_BYTES_PER_STEP = 1048576
