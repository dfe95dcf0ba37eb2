"""How high each meter went between two samples, from the high-water marks.

A mark serves only for its height above its own level, which is added to the meter's reading. Only
the board of native/marks.c is ever reset: a program may read the kernel's mark and its pools'.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import tempfile
from collections.abc import Iterator
from functools import cached_property
from typing import IO

from leakmatrix.model.meters import Meter, Reading, row_of
from leakmatrix.probe.meters.base import Reader, View
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.process.subject import Subject
from leakmatrix.probe.process.tree import field
from leakmatrix.probe.verdict.peaks import Stretch

# The board, in words of 8 bytes. A place is a pid and a level for each meter.
MARKED = ("heap", "cl-bytes", "cuda-bytes")
SUBJECT, USED, STARTS, HIGH, PLACES = 0, 1, 2, 3, 3 + len(MARKED)
PLACE = 1 + len(MARKED)
BOARD_BYTES = 8 * (PLACES + 255 * PLACE)


def _exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


class Marks(Reader):
    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="leakmatrix-")  # noqa: SIM115
        file.write(bytes(BOARD_BYTES))
        file.flush()
        return file

    @cached_property
    def _board(self) -> memoryview:
        return memoryview(mmap.mmap(self._file.fileno(), BOARD_BYTES)).cast("q")

    def variables(self) -> dict[str, str]:
        return {"LEAKMATRIX_BOARD": f"/proc/{os.getpid()}/fd/{self._file.fileno()}"}

    def begin(self) -> None:
        self.stretches: list[Stretch] = []
        self.sampled: set[Meter] = {"device"}  # a driver keeps no mark
        self._ran: tuple[int, int, Reading, Reading] | None = None
        self._seen: dict[str | int, int] = {}  # the mark of each pool and process, when last read
        self._starts = 0

    def read(self, view: View) -> Reading:
        self._view = view
        return {}

    @contextlib.contextmanager
    def around(self, subject: Subject, count: int) -> Iterator[None]:
        """Around so many steps, and before the collection, whose own memory is not theirs."""
        board = self._board
        board[SUBJECT] = subject.pid
        for at, level in enumerate(self._levels().values(), HIGH):
            board[at] = level
        yield
        levels = {**self._levels(), "pool": sum(subject.told.get("pool", {}).values())}
        above = {meter: board[at] - levels[meter] for at, meter in enumerate(MARKED, HIGH)}
        above.update(self._in_pools(subject))
        self._ran = subject.steps, count, levels, above

    def note(self, reading: Reading) -> None:
        """The reading after the collection completes a stretch."""
        if not self._ran:
            return
        (end, count, before, above), self._ran = self._ran, None
        view, places = self._view, self._places()
        first, *children = view.processes
        gauge = first.gauge or Gauge()
        level = {meter: size for meter, size in reading.items() if row_of(meter).peak_floor}
        if "heap" in level:  # whose reading has only the children's growth
            theirs = sum(max(0, places[child.pid][0]) for child in children if child.pid in places)
            level["heap"] = gauge.heap + view.own_heap + theirs
        if count == 1:  # a step needs its own garbage, but not that of the steps before it
            after = {**self._levels(), "pool": level.get("pool", 0)}
            above = {m: size + max(0, before[m] - after[m]) for m, size in above.items()}
        if not self.stretches:  # the board would count a compiler that built the program
            above["heap"] = gauge.heap_peak - gauge.live_heap
            above["cl-bytes"] = gauge.cl_peak - gauge.cl_bytes
            above["cuda-bytes"] = gauge.cuda_peak - gauge.cuda_bytes
        elif children or self._board[STARTS] != self._starts:
            self.sampled.add("resident")  # each process has a mark, and their sum has none
        self._starts = self._board[STARTS]
        unmarked = set() if first.pid in places else set(MARKED)
        if view.own_heap or not gauge.sees_blocks:
            unmarked.add("heap")
        self.sampled |= unmarked
        above = {meter: max(0, size) for meter, size in above.items() if meter not in unmarked}
        self.stretches.append(Stretch(end, level, {**above, "resident": self._in_pages(view)}))

    def _places(self) -> dict[int, list[int]]:
        words = self._board[PLACES : PLACES + PLACE * self._board[USED]].tolist()
        places = {words[at]: words[at + 1 : at + PLACE] for at in range(0, len(words), PLACE)}
        subject = self._board[SUBJECT]
        return {pid: levels for pid, levels in places.items() if pid == subject or _exists(pid)}

    def _levels(self) -> Reading:
        """The sums, as the board has them."""
        sums, subject = dict.fromkeys(MARKED, 0), self._board[SUBJECT]
        for pid, levels in self._places().items():
            for meter, level in zip(MARKED, levels):
                sums[meter] += level if pid == subject else max(0, level)
        return sums

    def _in_pools(self, subject: Subject) -> Reading:
        """A mark that is never reset tells of the steps only once they have raised it.

        The first step may be the only one that does, so its rise is credited to the second too.
        """
        marks = subject.told.get("marks", {}) if subject.is_python else {}
        if any(size and name not in marks for name, size in subject.told.get("pool", {}).items()):
            self.sampled.add("pool")
        rises, is_hidden = [], not marks
        for name, (used, most, of_set_up) in marks.items():
            if not self.stretches or most > self._seen.get(name, of_set_up):
                rises.append(most - used)
            is_hidden |= used < most == of_set_up
            if self.stretches:
                self._seen[name] = most
        return {"pool": max(rises, default=0)} if rises or not is_hidden else {}

    def _in_pages(self, view: View) -> int:
        rises = [0]
        for process in view.processes:
            most = field(process.status, b"VmHWM")
            if most > self._seen.get(process.pid, 0):
                rises.append(1024 * (most - field(process.status, b"VmRSS")))
            self._seen[process.pid] = most
        if not self._seen[view.processes[0].pid]:  # as in some sandboxes
            self.sampled.add("resident")
        return max(rises)
