"""The resident pages of allocators that a library brings along, such as jemalloc and mimalloc.

Their symbols are hidden and their statistics compiled out, so they cannot be asked. But they map
their arenas with MAP_NORESERVE, as little else does, and the kernel shows that flag.
"""

from __future__ import annotations

import mmap
import os
import re
import sys
from collections.abc import Iterator

from leakmatrix.model.meters import MIB, Reading
from leakmatrix.model.records import Proof
from leakmatrix.model.units import format_bytes
from leakmatrix.probe.meters.base import Coverage, Process, Prover, Reader, View, proofs_of
from leakmatrix.probe.meters.pacing import Pace
from leakmatrix.probe.process.tree import field, read_whole

# Private, writable and of no file. mimalloc and newer jemallocs name theirs.
ANONYMOUS = re.compile(rb"rw-p 0+ 00:00 0 +(\[anon:.*)?\n")
MAP_NORESERVE = 0x4000


def _arenas(smaps: bytes) -> Iterator[bytes]:
    """The entry of each arena."""
    for found in ANONYMOUS.finditer(smaps):
        flags = smaps.find(b"\nVmFlags:", found.end())
        if flags > 0 and b" nr " in smaps[flags : smaps.find(b"\n", flags + 1) + 1]:
            yield smaps[found.end() : flags]


def in_arenas(pid: int) -> int:
    entries = _arenas(read_whole(pid, "smaps"))
    return 1024 * sum(field(entry, b"Rss") - field(entry, b"LazyFree") for entry in entries)


class _Watched:
    def __init__(self) -> None:
        self.size = self._resident = self._looks = self._next_look = 0
        self._pace = Pace()

    def update(self, process: Process) -> None:
        resident = field(process.status, b"RssAnon")
        if resident == self._resident:
            return
        self._looks += 1
        # Most processes have no arena, and need a look only now and then.
        if self._pace.is_due() and (self.size or self._looks >= self._next_look):
            before, self.size = self.size, in_arenas(process.pid)
            self._pace.done(changed=self.size != before)
            self._resident, self._next_look = resident, 3 * self._looks


class Arenas(Reader):
    def prove(self, prover: Prover) -> list[Proof]:
        """The flag is the kernel's doing, so the probe can try it on itself."""
        before = in_arenas(os.getpid())
        with mmap.mmap(-1, MIB, mmap.MAP_PRIVATE | MAP_NORESERVE) as arena:
            for offset in range(0, MIB, mmap.PAGESIZE):
                arena[offset] = 1
            return proofs_of(
                {"arenas": MIB}, {"arenas": before}, {"arenas": in_arenas(os.getpid())}
            )

    def begin(self) -> None:
        self._watched: dict[int, _Watched] = {}
        self._first: dict[int, int] = {}

    def read(self, view: View) -> Reading:
        self._watched = {p.pid: self._watched.get(p.pid) or _Watched() for p in view.processes}
        for process in view.processes:
            self._watched[process.pid].update(process)
        # A forked worker starts with its parent's, which is no growth.
        for process in view.processes[1:]:
            self._first.setdefault(process.pid, self._watched[process.pid].size)
        sizes = (each.size - self._first.get(pid, 0) for pid, each in self._watched.items())
        return {"arenas": sum(sizes)}

    def cover(self, view: View, coverage: Coverage) -> None:
        """It claims no reach, since a leak first fills the free blocks of pages that it has."""
        coverage.no_reach.add("arenas")
        size = sum(watched.size for watched in self._watched.values())
        # Free-threaded Python has arenas of its own, whose blocks the heap meter counts.
        if size and "t" not in sys.abiflags:
            coverage.unseen["a private allocator"] = (
                f"its {format_bytes(size)} are counted by the page, as for jemalloc or mimalloc, "
                "so a small leak can hide in its free blocks"
            )
