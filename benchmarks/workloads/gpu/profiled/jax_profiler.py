"""JAX's profiler looks CUPTI's calls up when it needs them."""

from pathlib import Path

import jax

x = jax.numpy.ones((256, 256))
with jax.profiler.trace("trace"):
    (x + 1).block_until_ready()
recorded = jax.profiler.ProfileData.from_file(str(next(Path("trace").rglob("*.xplane.pb"))))
cards = [plane for plane in recorded.planes if "GPU" in plane.name]
assert any(list(line.events) for card in cards for line in card.lines), "no kernel was recorded"


def step():
    (x + 1).block_until_ready()
