"""Start and join a thread that uses 64 KiB for a moment."""

import threading

SIZE = 64 * 1024


def work() -> None:
    bytearray(SIZE)


def step() -> None:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
