"""One process of a watched program: its readings, from outside and from its agent."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import resource
from collections.abc import Mapping, Sequence
from typing import Any

from leakmatrix.model.meters import Meter, Reading
from leakmatrix.probe.meters.base import Coverage, Process, Reader, View
from leakmatrix.probe.meters.inside import Told
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.process.tree import command_of, field, read_proc, read_whole
from leakmatrix.probe.program import finalizers
from leakmatrix.probe.verdict.timeline import (
    FUNCTION,
    Holder,
    Loop,
    Room,
    Sample,
    Search,
    Timeline,
)

PYTHON = re.compile(r"python[\d.]*[td]?")
RANK = re.compile(rb"(?:^|\0)(?:RANK|OMPI_COMM_WORLD_RANK)=(\d+)")
NO_LIBRARY = "it is static, or was not started with our library"
IMPORT_SHARE = 0.2  # of its life so far: a later import is no longer a part of the start


def name_of(command: Sequence[str]) -> str:
    """A program, or the script or module that it runs. Other arguments may be data, or secret."""
    program, *rest = command or [""]
    # A process may have given itself a title, which can hold its arguments.
    program = os.path.basename(program if os.path.isfile(program) else program.partition(" ")[0])
    if not ((is_python := PYTHON.fullmatch(program)) or program in ("sh", "bash")):
        return program
    for before, word in zip(["", *rest], rest):
        if word == "-" or re.match("-[^-mWX]*c" if is_python else "-[A-Za-z]*[cs]", word):
            break  # its code is an argument, or comes from standard input
        if is_python and (module := re.fullmatch(r"-[^-mWX]*m(.+)", word)):
            return module[1]
        if not word.startswith("-") and before not in ("-W", "-X", "-o"):
            return os.path.basename(word)
    return program


def _is_loop(file: str, line: int) -> bool:
    """Python also jumps back in a comprehension, and from the handler of an exception."""
    if not (text := linecache.getline(file, line)):
        return True
    above = (linecache.getline(file, at).strip() for at in range(line - 1, 0, -1))
    before = next((each for each in above if each and not each.startswith("#")), "")
    # In 3.9 `while True:` has no instruction of its own.
    return bool(re.match(r"\s*(async\s+)?(for|while)\b", text) or before.startswith("while"))


def _place(file: str, line: int) -> str:
    """With no folder of this machine."""
    return f"{re.sub(r'.*/(site-packages|dist-packages|python3[^/]*)/|.*/', '', file)}:{line}"


class Reported(Process):
    """A process as its agent saw it, at the end of a round that is over by now."""

    def __init__(self, pid: int, message: Mapping[str, Any]) -> None:
        super().__init__(pid)
        self.gauge = Gauge(*memoryview(message["gauge"]).cast("q"))
        self.status, self.descriptors = message["status"], [""] * message["fds"]


class Watched:
    def __init__(self, pid: int, started: int, parent: Watched | None, began: float) -> None:
        self.pid, self.started, self._began = pid, started, began
        self.timeline = Timeline(self._name(parent), pid)
        self.coverage = Coverage()
        self.peaks: Reading = {}
        self._highs: dict[Meter, list[tuple[float, int]]] = {}  # since when; each over all later
        self.told: dict[str, Any] = {}  # the agent's last message
        self.heard = self.next_survey = 0.0
        self.is_aside = False  # the agent is at work of its own, which takes memory
        self.on_card = 0
        self.has_cuda_pool = False  # at any time, since a program may empty it as it ends
        self.pools: dict[str, tuple[int, int]] = {}  # the least and the latest of each
        self._importing, self._address_space = 0.0, 0
        self._finalizers = finalizers.list_of_blocks(pid)

    def _name(self, parent: Watched | None) -> str:
        command = command_of(self.pid)
        self._command, name = command, name_of(command)
        if parent and (command == parent._command or "--multiprocessing-fork" in command):
            return f"a worker of {parent.timeline.name.removeprefix('a worker of ')}"
        rank = RANK.search(read_whole(self.pid, "environ"))
        name = name or (parent.timeline.name if parent else "the program")
        return f"{name}, rank {int(rank[1])}" if rank else name

    def hear(self, message: dict[str, Any], readers: Sequence[Reader]) -> None:
        timeline = self.timeline
        self.is_aside = "aside" in message
        if self.is_aside:
            return
        if found := message.get("search"):
            holders = tuple(Holder(**each) for each in found["holders"])
            times = {name: found[name] - self._began for name in ("since", "at")}
            timeline.searches.append(Search(**{**found, **times, "holders": holders}))
            return
        self._note_highs(message)
        now, self.told = message["at"] - self._began, message
        if not timeline.is_python:  # its earlier readings lack what only the agent sees
            timeline.is_python, timeline.ready = True, now
            timeline.track.clear()
        if message["importing"]:
            self._importing += min(now - self.heard, 0.2)
            if self._importing >= IMPORT_SHARE * timeline.track.seconds:
                timeline.ready = now
        self.heard, timeline.is_busy = now, message["pauses"] > 0
        self.has_cuda_pool |= bool(message.get("reserved"))
        for name, used in message["pools"].items():
            self.pools[name] = min(used, self.pools.get(name, (used, 0))[0]), used
        sample = self.read(Reported(self.pid, message), readers, now)
        if "loop" in message:
            key, kind, file, line, rounds, evenness = message["loop"]
            if key in timeline.loops or kind == FUNCTION or _is_loop(file, line):
                loop = Loop(kind, _place(file, line), evenness)
                timeline.add_round(key, loop, sample._replace(rounds=rounds))

    def _note_highs(self, message: dict[str, Any]) -> None:
        """A pool's mark is not ours to reset, so it tells of this stretch only if it has risen."""
        pool = message.get("pool_peak", 0)
        risen = {"pool": pool} if pool > self.told.get("pool_peak", 0) else {}
        for meter, size in {**message["highs"], **risen}.items():
            highs = self._highs.setdefault(meter, [])
            while highs and highs[-1][1] <= size:
                highs.pop()
            highs.append((self.heard, size))

    def most_since(self, meter: Meter, time: float) -> int | None:
        return next((size for since, size in self._highs.get(meter, ()) if since >= time), None)

    def read(self, process: Process, readers: Sequence[Reader], now: float) -> Sample:
        """What only the agent sees is as it last told."""
        view, told, gauge = View([process], {}), self.told, process.gauge or Gauge()
        reading = {meter: size for each in readers for meter, size in each.read(view).items()}
        objects, own = told.get("objects", 0), told.get("own", {})
        reading.update(blocks=0, pool=sum(told.get("pools", {}).values()))
        reading["heap"] = reading["heap"] + objects if gauge.sees_heap else 0
        reading["device"] = max(0, self.on_card - told.get("reserved", 0))  # a pool's is a cache
        reading = {meter: size - own.get(meter, 0) for meter, size in reading.items() if size}
        status, timeline = process.status, self.timeline
        timeline.code = 1024 * field(status, b"RssFile")
        # Our own work may have raised the kernel's mark, by its heap and as much in small objects.
        most = 1024 * field(status, b"VmHWM") - timeline.code - 2 * told.get("own_peak", 0)
        marks = {
            "heap": told.get("heap_peak", gauge.heap_peak) * gauge.sees_heap,
            "resident": most,
            "pool": max(told.get("pool_peak", 0), reading.get("pool", 0)),
            "cl-bytes": gauge.cl_peak,
            "cuda-bytes": gauge.cuda_peak,
            "device": self.on_card,
        }
        for meter, size in marks.items():
            self.peaks[meter] = max(size, self.peaks.get(meter, 0))
        self._address_space = 1024 * field(status, b"VmSize")
        if self._finalizers and finalizers.has_several(self.pid, self._finalizers):
            timeline.finalized, self._finalizers = now, None
        sample = Sample(now, reading, told.get("lost", 0), told.get("cpu", 0))
        timeline.track.add(sample)
        return sample

    def note_room(self, on_host: Room, on_card: int | None) -> None:
        """As the readings at which each limit is met, which stay true as the meters rise."""
        if not self.timeline.track:
            return
        rooms, reading = {}, self.timeline.track[-1].reading
        with contextlib.suppress(OSError):
            space = resource.prlimit(self.pid, resource.RLIMIT_AS)[0]
            if space != resource.RLIM_INFINITY:
                rooms["mapped"] = Room(space - self._address_space, "its limit on address space")
            files = resource.prlimit(self.pid, resource.RLIMIT_NOFILE)[0]
            rooms["fds"] = Room(files - reading.get("fds", 0), "its limit on open files")
        on_host = min(on_host, rooms.get("mapped", on_host))
        rooms.update(heap=on_host, resident=on_host, pool=on_host)
        if on_card is not None and self.on_card:
            spare = max(0, self.told.get("reserved", 0) - reading.get("pool", 0))
            card = Room(on_card, "the card's memory")
            rooms.update(dict.fromkeys(("device", "cl-bytes", "cuda-bytes"), card))
            rooms["pool"] = card._replace(left=on_card + spare)
        self.timeline.limits.update(
            (meter, Room(room.left + reading.get(meter, 0), room.whose))
            for meter, room in rooms.items()
        )

    def survey(self, readers: Sequence[Reader]) -> None:
        """What the meters miss in this process. It may end at any time, so this is asked often."""
        process, coverage = Process(self.pid), Coverage()
        view = View([process], {"python": True, "pool": self.told["pools"]} if self.told else {})
        coverage.blind = {} if process.gauge else {"heap": NO_LIBRARY}
        for reader in readers:
            coverage.blind.update(reader.blind_in(process, view) if process.gauge else {})
            reader.cover(view, coverage)
            if isinstance(reader, Told):
                reader.review(coverage, True)
        if why := coverage.blind.pop("heap", None):  # what it misses is resident once it is used
            coverage.no_reach.add("heap")
            coverage.unseen["the heap"] = why
        if blind := self.told.get("blind"):
            coverage.blind["pool"] = "; ".join(f"{name}: {why}" for name, why in blind.items())
        if process.mapped_files and field(read_proc(self.pid, "status"), b"VmSize"):
            self.coverage = coverage
