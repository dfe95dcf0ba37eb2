"""All the readers together: one number for each meter, about a scenario's whole process tree."""

from __future__ import annotations

import importlib
import os
import time
from typing import TypeVar

from leakmatrix.model.meters import METERS, Meter, Reading
from leakmatrix.probe.meters.base import Coverage, Process, Reader, Setting, View
from leakmatrix.probe.process.outlet import keep_alive
from leakmatrix.probe.process.subject import Subject
from leakmatrix.probe.process.tree import Tree, is_bare_copy, may_be_starting

R = TypeVar("R", bound=Reader)
LASTING = 1 / 4  # of the steps; a younger process holds too little of the run to hide its growth


def all_readers(setting: Setting) -> list[Reader]:
    """One of each reader that a file of this folder defines."""
    for name in sorted(os.listdir(os.path.dirname(__file__))):
        if name.endswith(".py") and not name.startswith(("_", ".")):
            importlib.import_module(f"{__package__}.{name[:-3]}")
    return [kind(setting) for kind in sorted(Reader.__subclasses__(), key=repr)]


def read_all(readers: list[Reader], view: View) -> Reading:
    found = {meter: value for reader in readers for meter, value in reader.read(view).items()}
    return {meter: found[meter] for meter in METERS if meter in found}


class Meters:
    def __init__(self, setting: Setting, tree: Tree) -> None:
        self.setting, self.tree = setting, tree
        self.readers = all_readers(setting)
        self._subject: Subject | None = None
        self._last = View([], {})  # as of the last reading
        self._first_seen: dict[int, int] = {}  # the step, for each process of that reading

    def reader(self, kind: type[R]) -> R:
        return next(reader for reader in self.readers if isinstance(reader, kind))

    def variables(self) -> dict[str, str]:
        return {k: v for reader in self.readers for k, v in reader.variables().items()}

    def watch(self, subject: Subject) -> None:
        self._subject, self._first_seen = subject, {}
        for reader in self.readers:
            reader.begin()

    def view(self) -> View:
        subject = self._subject
        assert subject
        processes = [Process(subject.pid)]
        copies: list[Process] = []
        for child in (Process(pid) for pid in self.tree.pids() if pid != subject.pid):
            # In this order, since a process that has exec'd never shares memory again.
            (copies if is_bare_copy(child.pid) and not child.gauge else processes).append(child)
        told, scratch = subject.told, subject.scratch
        return View(processes, told, subject.own_heap, subject.memory, scratch, copies)

    def read(self) -> Reading:
        assert self._subject
        self._last, seen, step = self.view(), self._first_seen, self._subject.steps
        self._first_seen = {each.pid: seen.get(each.pid, step) for each in self._last.processes}
        return read_all(self.readers, self._last)

    def near_limit(self, first: Reading, reading: Reading, rise: Reading) -> bool:
        """Whether two more rises like the last could pass a limit.

        At a limit some calls fail silently, and the growth would seem to level off.
        """
        soon, grown = dict.fromkeys(METERS, 0), dict.fromkeys(METERS, 0)
        for meter, value in reading.items():
            soon[meter] = value + 2 * max(0, rise.get(meter, 0))
            grown[meter] = value - first.get(meter, 0)
        return any(reader.near_limit(self._last, soon, grown) for reader in self.readers)

    def coverage(self) -> Coverage:
        """Ask once, after the last step and before the tear-down."""
        assert self._subject
        self._subject.prove_pools()
        coverage, view = Coverage(), self.view()
        for pid, step in self._first_seen.items():
            if pid == self._subject.pid or step <= (1 - LASTING) * self._subject.steps:
                coverage.blind.update(self._blind_in(pid, view))
        for reader in self.readers:
            reader.cover(view, coverage)
        return coverage

    def _blind_in(self, pid: int, view: View) -> dict[Meter, str]:
        """What is still blind when the process has come to rest.

        On its way in or out a process lacks a gauge or a layer for a while, and a busy machine
        can keep it there for any length of time. But it does not sleep there.
        """

        def look() -> dict[Meter, str]:
            process = Process(pid)
            found = (reader.blind_in(process, view) for reader in self.readers)
            return {meter: why for blind in found for meter, why in blind.items()}

        while blind := look():
            time.sleep(0.01)
            keep_alive()
            if not may_be_starting(pid):
                return {meter: why for meter, why in look().items() if meter in blind}
        return {}
