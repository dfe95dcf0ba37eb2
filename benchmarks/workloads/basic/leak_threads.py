"""Start a thread that waits forever."""

import threading

METER = "threads"
PER_STEP = 1

threading.stack_size(256 * 1024)
never = threading.Event()


def step() -> None:
    threading.Thread(target=never.wait, daemon=True).start()
