"""Double a buffer whenever it is full, until it becomes an 8 MiB ring at step 1024."""

import itertools

RECORD = b"x" * 4096
LIMIT = 8 * 1024 * 1024
buffer = bytearray(RECORD)
offsets = itertools.count(0, len(RECORD))


def step() -> None:
    offset = next(offsets) % LIMIT
    if offset == len(buffer):
        buffer.extend(bytes(len(buffer)))
    buffer[offset : offset + len(RECORD)] = RECORD
