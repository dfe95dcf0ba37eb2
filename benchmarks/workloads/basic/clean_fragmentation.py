"""Replace random blocks in a fixed set with ones of other sizes, leaving holes in the heap."""

import random

rng = random.Random(1)


def new_block() -> bytearray:
    return bytearray(b"x") * int(2 ** rng.uniform(6, 16))


blocks = [new_block() for _ in range(1000)]


def step() -> None:
    for _ in range(4):
        blocks[rng.randrange(len(blocks))] = new_block()
