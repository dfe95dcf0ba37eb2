"""Where a GoogleTest, CTest or Go test makes what it keeps. native/stacks.c takes the stacks."""

from __future__ import annotations

import os
import re
import struct
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from leakmatrix.model.sites import Inspection, Site, SiteKind
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.process.subject import Failed, Subject
from leakmatrix.probe.sites.census import Census, Key, alive, growing
from leakmatrix.probe.sites.outside import key_of, take_census
from leakmatrix.probe.sites.stacks import ALLOCATOR, bare, tells_whose
from leakmatrix.probe.sites.symbols import Frame, Symbols
from leakmatrix.probe.suites.base import Suite
from leakmatrix.probe.suites.native import NativeSuite

# As in native/stacks.c.
HEAD, RECORD, RECORDS = struct.Struct("5q"), struct.Struct("Q8xq40s320s"), 1 << 18
PROFILE = -1  # the order on which suites/go_steps.go writes its own stacks
WINDOW = (20_000, 2.0)  # records or seconds, at most: a stack costs many times its malloc
NEAR = 0.98  # of a peak, which a later step may miss by a little
DEPTH = 10
# Frames that say nothing of whose memory it is.
SYSTEM = re.compile(
    r"ld-|lib(leakmatrix|c|(std)?c\+\+|pthread|OpenCL|cuda|cupti|gtest|gmock)(\.so|-\d|_main)"
)
PLUMBING = re.compile(
    rf"{ALLOCATOR.pattern}|testing(::|\.)|RUN_ALL_TESTS|_start$|_*(lib)?cudart|"
    r"runtime\.|x?_cgo_|.*\._(Cfunc_|cgo_|cgoCheck)"
)
SYSTEM_FILE = re.compile(r"/include/(c\+\+|gtest|gmock)/|_cgo_gotypes|cuda_runtime\.h")
PYTHON = re.compile(r"(lib)?python\d|libffi|_ctypes\.")
OURS = re.compile(r"0leakmatrix_test\.go")


class Tracer:
    def __init__(self, suite: Suite) -> None:
        self._table, self._profile = Path(suite.scratch, "stacks"), Path(suite.scratch, "profile")
        built = suite.job.suites.get(suite.path)  # none for Python's
        self._is_go, self._is_python = bool(built and built.kind == "go"), not built
        self._top = built.tree or built.folder if built else suite.scratch
        with self._table.open("wb") as table:
            table.truncate(HEAD.size + RECORDS * RECORD.size)
        self.variables = [f"LEAKMATRIX_STACKS={self._table}", f"LEAKMATRIX_PROFILE={self._profile}"]

    def start(self, subject: Subject) -> None:
        self._subject, self._symbols = subject, Symbols(subject.pid)
        with self._table.open("r+b") as table:
            table.write(HEAD.pack(subject.pid, 0, 0, 0, 0))
        self.census()

    def stop_at_peak(self) -> None:
        """When the table next holds about as much as it ever has."""
        with self._table.open("r+b") as table:
            *_, most, _ = HEAD.unpack(table.read(HEAD.size))
            table.seek(HEAD.size - 8)
            table.write(struct.pack("q", int(NEAR * most)))

    def census(self) -> Census:
        census = Census()
        for kind, call, count, size, frames in chain(self._of_malloc(), self._of_go()):
            if self._is_python:
                frames = (f for f in frames if not PYTHON.match(f.library) and _is_extensions(f))
            stack = [self._spell(frame) for frame in frames if _tells_whose(frame)]
            if call or stack:
                what, *callers = [call, *stack] if call else stack
                census.add(Key(kind, what, tuple(callers[:DEPTH])), count, size)
        return census

    def _of_malloc(self) -> Iterator[tuple[SiteKind, str, int, int, Iterable[Frame]]]:
        with self._table.open("rb") as table:
            _, used, *_ = HEAD.unpack(table.read(HEAD.size))
            records = RECORD.iter_unpack(table.read((used + 1) * RECORD.size))
        counts: Counter[tuple[bytes, bytes]] = Counter()
        sizes: Counter[tuple[bytes, bytes]] = Counter()
        for block, size, call, stack in records:
            if block:
                counts[call, stack] += 1
                sizes[call, stack] += size
        stacks = {stack: [*filter(None, memoryview(stack).cast("Q"))] for _, stack in counts}
        self._symbols.learn(chain(*stacks.values()))
        for key, count in counts.items():
            call = key[0].rstrip(b"\0").decode()
            kind, call, _ = key_of(call, "") if call else Key("native", "")
            yield kind, call, count, sizes[key], chain(*map(self._symbols.frames, stacks[key[1]]))

    def _of_go(self) -> Iterator[tuple[SiteKind, str, int, int, Iterable[Frame]]]:
        if not self._is_go:
            return
        self._subject.order(PROFILE)
        for line in self._profile.read_text(errors="replace").splitlines():
            head, *rest = line.split("\t")
            kind, count, size = head.split()
            if not OURS.search(line):
                frames = map(Frame, rest[::2], rest[1::2])
                yield "thread" if kind == "thread" else "native", "", int(count), int(size), frames

    def _spell(self, frame: Frame) -> str:
        """A file of the project has its path in there. A cached object may name another copy."""
        path = os.path.normpath(frame.place)
        own = re.match(rf"(?:{re.escape(self._top)}|.*/leakmatrix-\w+/source)/(.*)", path)
        place = own[1] if own else os.path.basename(path)
        return f"{_name(frame)} at {place}" if frame.function else place


def _name(frame: Frame) -> str:
    return frame.function if ".go:" in frame.place else bare(frame.function)


def _tells_whose(frame: Frame) -> bool:
    is_system = SYSTEM.match(frame.library) or SYSTEM_FILE.search(frame.place)
    is_start = frame.function == "main" and re.search(r"_main\.cc|\+0x", frame.place)
    return not (is_system or is_start or PLUMBING.match(_name(frame)))


def _is_extensions(frame: Frame) -> bool:
    return tells_whose((frame.function, frame.place.rpartition(":")[0], 0))


def sites_of(suite: Suite, name: str, asked: Inspection, lab: Lab) -> list[Site]:
    """Raises Failed or Skipped."""
    entry = (
        suite.entry(name) if isinstance(suite, NativeSuite) else {"command": suite.command(name)}
    )
    if "command" not in entry:
        raise Failed("the suite has no such test")
    tracer = Tracer(suite)
    with lab.launch(["env", *tracer.variables, *entry["command"]], suite.job.memory) as subject:
        subject.timeout = suite.job.timeout

        def advance(steps: int) -> None:
            if entry.get("program"):  # its step is a second
                subject.idle(steps)
            else:
                subject.order(steps, *[0] * asked.collect)

        def take() -> Census:
            census, outside = tracer.census(), take_census(lab.meters)
            traced = {key.kind for key in census.counts}
            for key in (key for key in outside.counts if key.kind not in traced):
                census.add(key, outside.counts[key], outside.sizes[key])
            return census

        def for_a_while() -> None:
            until = time.monotonic() + asked.seconds / 2
            for _ in range(max(1, asked.window)):
                advance(1)
                if time.monotonic() > until:
                    break

        if asked.seconds:
            advance(0 if entry.get("program") else 1)
            tracer.start(subject)
            for_a_while()
            tracer.stop_at_peak()
            for_a_while()
            return alive(tracer.census())
        if entry.get("program"):
            subject.idle(0.2)
            tracer.start(subject)
            return growing(take, advance, 1)
        advance(asked.warm_up)
        tracer.start(subject)
        started = time.monotonic()
        subject.order(1)
        most = WINDOW[1] / (time.monotonic() - started)
        advance(1)
        most = min(most, 2 * WINDOW[0] / max(1, sum(tracer.census().counts.values())))
        return growing(take, advance, max(1, min(asked.window, int(most))))
