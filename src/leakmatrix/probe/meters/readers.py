"""All the readers together: one number for each meter, about a scenario's whole process tree."""

from __future__ import annotations

import importlib
import os
import time
from typing import TypeVar

from leakmatrix.model.meters import METERS, Reading
from leakmatrix.probe.meters.base import Coverage, Process, Reader, Setting, View
from leakmatrix.probe.meters.gauges import Gauges
from leakmatrix.probe.process.subject import Subject
from leakmatrix.probe.process.tree import Tree, is_before_exec

R = TypeVar("R", bound=Reader)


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
        self.gauges = Gauges()
        self.readers = all_readers(setting)
        self._subject: Subject | None = None
        self._last = View([], {})  # as of the last reading

    def reader(self, kind: type[R]) -> R:
        return next(reader for reader in self.readers if isinstance(reader, kind))

    def variables(self) -> dict[str, str]:
        return {k: v for reader in self.readers for k, v in reader.variables().items()}

    def watch(self, subject: Subject) -> None:
        self._subject = subject
        for reader in self.readers:
            reader.begin()

    def view(self) -> View:
        subject = self._subject
        assert subject
        pids = sorted(self.tree.pids(), key=lambda pid: pid != subject.pid)
        processes = [Process(pid, self.gauges.read) for pid in pids]
        return View(processes, subject.told, subject.own_heap, subject.memory, subject.scratch)

    def read(self) -> Reading:
        self._last = self.view()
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
        coverage, view = Coverage(), self._settled_view()
        for reader in self.readers:
            reader.cover(view, coverage)
        return coverage

    def _settled_view(self) -> View:
        """Between vfork and exec a child shows its parent's libraries, and has no gauge."""
        give_up = time.monotonic() + 1
        while True:
            view = self.view()
            starting = any(is_before_exec(p.pid) and not p.gauge for p in view.processes[1:])
            if not starting or time.monotonic() > give_up:
                return view
            time.sleep(0.01)
