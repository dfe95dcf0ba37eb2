"""Sees from outside when Go's collector first hands many objects to their finalizers.

The runtime queues them in blocks of about a hundred, and keeps a list of all such blocks.
"""

from __future__ import annotations

import contextlib
import sys

from leakmatrix.probe.sites.symbols import address_of

GO_NOTE = b"\4\0\0\0Go\0\0"  # the build's id, near the start of the file
BLOCKS = "runtime.allfin"  # each begins with the address of the next


def list_of_blocks(pid: int) -> int | None:
    """Its address. None for a program in another language, or without symbols."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/exe", "rb") as program:
        if GO_NOTE in program.read(1 << 13):
            return address_of(pid, BLOCKS)
    return None


def has_several(pid: int, address: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for _ in range(2):
            memory.seek(address)
            if not (address := int.from_bytes(memory.read(8), sys.byteorder)):
                return False
        return True
    return False
