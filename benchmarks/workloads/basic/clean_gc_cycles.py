"""Drop a 16 KiB reference cycle that only the garbage collector can free."""

SIZE = 16 * 1024


class Node:
    def __init__(self) -> None:
        self.payload = bytearray(b"x") * SIZE
        self.owner = self


def step() -> None:
    Node()
