"""Append a small object to a list that is never trimmed."""

METER = "heap"
PER_STEP = 72  # a 64-byte object and its 8-byte list slot

history = []


def step() -> None:
    history.append(bytes(31))
