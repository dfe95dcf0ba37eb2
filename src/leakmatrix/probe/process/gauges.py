"""Asks native/gauge.c, inside each process of a scenario, for its counts."""

from __future__ import annotations

import contextlib
import itertools
import os
import socket
import struct
import time
from collections.abc import Iterator
from typing import NamedTuple

from leakmatrix.probe.process.outlet import keep_alive
from leakmatrix.probe.process.tree import can_run

PREFIX = f"leakmatrix-{os.urandom(8).hex()}-"  # of each gauge's address, before its pid
READ, ORIGINS, COLLECT, UNFREEZE = b"r", b"o", b"c", b"u"
SITE_BYTES = 456
ORIGIN = f"2q40s{SITE_BYTES}s"  # native/counts.h
ORIGINS_BYTES = 200 * struct.calcsize(ORIGIN)
DEADLOCKED = 60  # seconds without an answer from a process that could give one
_lines = itertools.count()


class Gauge(NamedTuple):
    """What native/gauge.c answers."""

    started: int = 0  # tells the programs apart that one process runs in turn
    heap: int = 0
    held_by_malloc: int = 0
    blocks: int = 0
    sees_heap: int = 0  # both were proven through the malloc that this process calls
    sees_blocks: int = 0
    layer_attached: int = 0
    cl_objects: int = 0
    cl_bytes: int = 0
    cuda_state: int = 0
    cuda_objects: int = 0
    cuda_bytes: int = 0
    live_heap: int = 0  # as the wrappers count it, where `sees_blocks`
    heap_peak: int = 0  # the most of that so far. A fork inherits the marks; nothing resets them
    cl_peak: int = 0
    cuda_peak: int = 0


def read(pid: int) -> Gauge | None:
    reply = _ask(pid, READ)
    return Gauge(*memoryview(reply).cast("q")) if reply else None


def origins(pid: int) -> Iterator[tuple[str, str, int, int]]:
    """Live OpenCL and CUDA objects: the call and site that made them, how many, bytes."""
    return origins_in(_ask(pid, ORIGINS))


def origins_in(data: bytes) -> Iterator[tuple[str, str, int, int]]:
    for objects, size, *texts in struct.iter_unpack(ORIGIN, data):
        call, site = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
        yield call, site, objects, size


def collect(pid: int) -> bool:
    """Run the collector of a process that runs Python. Returns whether it found garbage."""
    return any(_ask(pid, COLLECT))


def unfreeze(pid: int) -> None:
    _ask(pid, UNFREEZE)


def _ask(pid: int, question: bytes) -> bytes:
    """Nothing from a process that has no gauge, is stopped, or ends or execs meanwhile."""
    give_up = time.monotonic() + DEADLOCKED
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, contextlib.suppress(OSError):
        line.bind(f"\0{PREFIX}probe-{next(_lines)}")  # so that no late answer reaches it
        line.connect(f"\0{PREFIX}{pid}")
        if not can_run(pid):
            return b""
        line.settimeout(DEADLOCKED)
        line.send(question)
        line.settimeout(0.02)
        while True:
            with contextlib.suppress(socket.timeout):
                return line.recv(1 << 17)
            with contextlib.suppress(socket.timeout):
                line.send(b"")  # it is not answered, and fails once the gauge has gone
            if not can_run(pid) or time.monotonic() > give_up:
                break
            keep_alive()
    return b""
