"""Borrow blocks from per-size free lists, which stop growing once all 200 sizes were seen."""

import random

rng = random.Random(1)
free_blocks = {}


def step() -> None:
    size = 512 * rng.randint(1, 200)
    block = free_blocks.pop(size, None) or bytearray(b"x") * size
    free_blocks[size] = block
