"""Map, fill and unmap 64 KiB of anonymous memory."""

import mmap

DATA = b"x" * (64 * 1024)


def step() -> None:
    with mmap.mmap(-1, len(DATA)) as region:
        region.write(DATA)
