"""Asks native/gauge.c, inside each process of a scenario, for its counts."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

SITE_BYTES = 456
ORIGIN = f"2q40s{SITE_BYTES}s"  # native/counts.h


class Gauge(NamedTuple):
    """What native/gauge.c answers."""

    serial: int = 0
    heap: int = 0
    held_by_malloc: int = 0
    layer_attached: int = 0
    cl_objects: int = 0
    cl_bytes: int = 0
    cuda_state: int = 0
    cuda_objects: int = 0
    cuda_bytes: int = 0
    blocks: int = 0


READING = struct.Struct(f"{len(Gauge._fields)}q")


class Gauges:
    def __init__(self) -> None:
        self.prefix = f"leakmatrix-{os.urandom(8).hex()}-"
        self._serial = 0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{self.prefix}probe")

    def read(self, pid: int) -> Gauge | None:
        reply = self._ask(pid, +1)
        return Gauge(*READING.unpack(reply)) if reply else None

    def origins(self, pid: int) -> Iterator[tuple[str, str, int, int]]:
        """Live OpenCL and CUDA objects: the call and site that made them, how many, bytes."""
        for objects, size, *texts in struct.iter_unpack(ORIGIN, self._ask(pid, -1)[8:]):
            call, site = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
            yield call, site, objects, size

    def _ask(self, pid: int, sign: int) -> bytes:
        self._serial += 1
        serial = struct.pack("q", sign * self._serial)
        self._socket.settimeout(0.05)
        try:
            self._socket.sendto(serial, f"\0{self.prefix}{pid}")
            for _ in range(100):
                try:
                    reply = self._socket.recv(READING.size if sign > 0 else 1 << 17)
                except socket.timeout:
                    # Slow, or gone? An empty connection attempt fails once it has gone.
                    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as knock:
                        knock.connect(f"\0{self.prefix}{pid}")
                else:
                    if reply.startswith(serial):
                        return reply
        except OSError:
            pass
        return b""
