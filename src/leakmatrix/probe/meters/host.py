"""A scenario's threads, descriptors and host memory, from /proc and from malloc."""

from __future__ import annotations

import mmap
import resource

from leakmatrix.model.meters import GIB, MIB, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Prover, Reader, View
from leakmatrix.probe.meters.gauges import Gauge
from leakmatrix.probe.meters.pacing import Pace
from leakmatrix.probe.process.tree import faults, field, mappings, resident_of, unique_bytes
from leakmatrix.probe.worker.loads import BLOCKS, COUNT, SIZE

MOST_THREADS = 3000
MOST_MAPPINGS = 40_000  # the kernel's default limit is 65,530
MOST_UNTOUCHED = 64 * GIB  # bytes that are reserved but need not be resident
MOST_ADDRESS_SPACE = 8192 * GIB  # a GPU runtime reserves hundreds of gigabytes at once
RECOUNT = MIB  # of page faults, before the shared pages are counted again


class _Resident:
    """Pages that processes share count once, so a page that a forked worker copies shows."""

    def __init__(self) -> None:
        self._shared, self._pace = 0, Pace()
        self._counted: tuple[list[int], int, int] = [], 0, 0  # the pids, their total, their faults

    def read(self, view: View) -> int:
        total = sum(resident_of(process.status) for process in view.processes)
        pids = [process.pid for process in view.processes]
        if len(pids) == 1:
            return total
        faulted = mmap.PAGESIZE * sum(map(faults, pids))
        had_pids, had_total, had_faulted = self._counted
        stirred = abs(total - had_total) + faulted - had_faulted
        if (self._pace.is_due() and stirred >= RECOUNT) or pids != had_pids:
            before, self._shared = self._shared, total - unique_bytes(pids)
            self._pace.done(changed=abs(self._shared - before) > RECOUNT / 4)
            self._counted = pids, total, faulted
        return total - self._shared


class Host(Reader):
    def prove(self, prover: Prover) -> list[Proof]:
        known = {"threads": COUNT, "fds": COUNT, "heap": SIZE, "mapped": SIZE, "resident": SIZE}
        return prover.prove_on_host({**known, "blocks": BLOCKS})

    def begin(self) -> None:
        self._started_with: dict[int, tuple[int, int, int]] = {}
        self._resident = _Resident()

    def read(self, view: View) -> Reading:
        reading = {"threads": 0, "fds": 0, "heap": view.own_heap, "mapped": 0, "blocks": 0}
        known, self._started_with = self._started_with, {}
        for index, process in enumerate(view.processes):
            status, gauge = process.status, process.gauge or Gauge()
            heap, mapped = gauge.heap, 1024 * field(status, b"VmSize") - gauge.held_by_malloc
            blocks = gauge.blocks
            # A new worker comes with a copy of its parent's heap and address space, which is no
            # growth. Workers that pile up show as threads, and in resident memory.
            if index and mapped > 0:
                first = known.get(process.pid, (heap, mapped, blocks))
                self._started_with[process.pid] = first
                heap, mapped, blocks = heap - first[0], mapped - first[1], blocks - first[2]
            reading["threads"] += field(status, b"Threads")
            reading["fds"] += len(process.descriptors)
            reading["heap"] += heap
            reading["mapped"] += mapped
            reading["blocks"] += blocks
        return {**reading, "resident": self._resident.read(view)}

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        return (
            soon["resident"] > 0.9 * view.memory
            or soon["fds"] > 0.8 * resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            or soon["threads"] > MOST_THREADS
            or grown["heap"] > MOST_UNTOUCHED
            or grown["mapped"] > MOST_ADDRESS_SPACE
            or (
                grown["mapped"] > 100 * MIB
                and any(len(mappings(each.pid)) > MOST_MAPPINGS for each in view.processes[:1])
            )
        )

    def cover(self, view: View, coverage: Coverage) -> None:
        if not (view.own_heap or any(process.gauge for process in view.processes[:1])):
            why = "the program is static or cleared LD_PRELOAD, and reports no heap"
            coverage.blind["heap"] = why
        if view.own_heap or "heap" in coverage.blind:  # its blocks are not malloc's
            coverage.no_reach.add("blocks")
