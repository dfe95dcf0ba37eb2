"""A scenario's threads, descriptors and host memory, from /proc and from malloc."""

from __future__ import annotations

import mmap
import resource

from leakmatrix.model.meters import GIB, MIB, Meter, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Process, Prover, Reader, View
from leakmatrix.probe.meters.pacing import Pace
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.process.tree import (
    can_run,
    faults,
    field,
    read_proc,
    read_whole,
    resident_of,
    unique_bytes,
)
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


def _memory(process: Process) -> Reading:
    gauge = process.gauge or Gauge()
    mapped = 1024 * field(process.status, b"VmSize") - gauge.held_by_malloc
    return {"heap": gauge.heap, "blocks": gauge.blocks, "mapped": mapped}


class Host(Reader):
    def prove(self, prover: Prover) -> list[Proof]:
        known = {"threads": COUNT, "fds": COUNT, "heap": SIZE, "mapped": SIZE, "resident": SIZE}
        return prover.prove_on_host({**known, "blocks": BLOCKS})

    def begin(self) -> None:
        self._started_with: dict[tuple[int, int], Reading] = {}
        self._resident = _Resident()

    def read(self, view: View) -> Reading:
        everyone = [*view.processes, *view.copies]
        reading = _memory(view.processes[0])
        reading["heap"] += view.own_heap
        living = {process.pid for process in everyone}
        self._started_with = {k: v for k, v in self._started_with.items() if k[0] in living}
        # A new worker comes with a copy of its parent's heap and address space, which is no
        # growth. Workers that pile up show as threads, and in resident memory.
        for child in view.processes[1:]:
            if (now := _memory(child))["mapped"] > 0:  # else it has ended
                program = child.pid, (child.gauge or Gauge()).started
                for meter, first in self._started_with.setdefault(program, now).items():
                    reading[meter] += now[meter] - first
        return {
            **reading,
            "threads": sum(field(process.status, b"Threads") for process in everyone),
            "fds": sum(len(process.descriptors) for process in everyone),
            "resident": self._resident.read(view),
        }

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        first = view.processes[:1]
        return (
            soon["resident"] > 0.9 * view.memory
            or soon["fds"] > 0.8 * resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            or soon["threads"] > MOST_THREADS
            or grown["heap"] > MOST_UNTOUCHED
            or grown["mapped"] > MOST_ADDRESS_SPACE
            or (
                grown["mapped"] > 100 * MIB
                and any(read_whole(p.pid, "maps").count(b"\n") > MOST_MAPPINGS for p in first)
            )
        )

    def blind_in(self, process: Process, view: View) -> dict[Meter, str]:
        gauge = process.gauge
        if gauge and gauge.sees_heap:
            # Loaded late, it still takes over C++'s `new` for the library that brought it.
            if not (gauge.sees_blocks and any("/libtcmalloc" in f for f in process.libraries)):
                return {}
        elif not gauge and (view.own_heap or not can_run(process.pid)):
            return {}
        name = read_proc(process.pid, "comm").decode(errors="replace").strip()
        why = "has an allocator of its own, such as tcmalloc, jemalloc or mimalloc"
        if not gauge:
            why = "is static or cleared LD_PRELOAD, and reports no heap"
        return {"heap": f"the program {name} {why}"}

    def cover(self, view: View, coverage: Coverage) -> None:
        uncounted = not all(gauge.sees_blocks for gauge in view.gauges())
        if view.own_heap or uncounted or "heap" in coverage.blind:
            coverage.no_reach.add("blocks")
