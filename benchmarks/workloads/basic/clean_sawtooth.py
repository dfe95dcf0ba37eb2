"""Queue 16 KiB per step and flush the queue every 300 steps."""

pending = []


def step() -> None:
    pending.append(bytearray(b"x") * (16 * 1024))
    if len(pending) == 300:
        pending.clear()
