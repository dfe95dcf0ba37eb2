"""Judges what one file holds, each scenario, control or test in a process of its own."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator

from leakmatrix.model.names import selects
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.probe.process.outlet import send
from leakmatrix.probe.process.subject import Failed, Skipped, python_command
from leakmatrix.probe.trial import Entry, Trial, name_of, outcome_of


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def worker_for(
    job: Job, path: str, entry: int | str, imports: str = os.devnull
) -> tuple[str, list[str]]:
    """The module and arguments of the process for a file's entry, by its place or its name."""
    if path not in job.tests:
        return "worker.loading", [path, json.dumps(entry), imports]
    order = {
        "path": path,
        "names": job.tests[path],
        "entry": entry,
        # Rewriting a file's asserts takes a quarter of each process's start.
        "options": [*job.pytest_options, *["--assert=plain"] * job.quick],
        "devices": job.devices,
        "tools": job.tools,
        "asking": job.pytest,
        "imports": imports,
    }
    return "suites.pytest.main", [json.dumps(order)]


class File:
    """The first process also tells what else the file holds."""

    def __init__(self, job: Job, trial: Trial, path: str) -> None:
        self._job, self._trial, self._path = job, trial, path
        self._entries: list[Entry] | None = None
        self._errors: set[str] = set()  # the reasons so far

    def outcomes(self) -> Iterator[Outcome]:
        first, stride = self._job.part
        with tempfile.NamedTemporaryFile(prefix="leakmatrix-") as imports:
            outcome = self._judge(first, imports.name)
            if self._entries is None or self._is_wanted(first):
                yield outcome
            for index in range(first + stride, len(self._entries or ()), stride):
                if self._is_wanted(index):
                    yield self._judge(index, imports.name)
            if files := set(os.fsdecode(imports.read()).split("\0")[:-1]):
                send(modules=tuple(sorted(files)))
        names = dict.fromkeys(entry["scenario"] for entry in self._entries or ())
        if names and self._job.scenario and self._job.scenario not in names and not first:
            reason = f"the file has no such scenario, only {', '.join(names)}"
            yield Outcome(self._job.scenario, "error", reason=reason)

    def _is_wanted(self, index: int) -> bool:
        job, entries = self._job, self._entries or []
        if index >= len(entries):
            return False
        name = entries[index]["scenario"]
        return (
            job.scenario in (None, name)
            and (not job.only or any(selects(pattern, name) for pattern in job.only))
            and (job.controls or entries[index].get("control") is None)
        )

    def _judge(self, index: int, imports: str) -> Outcome:
        def choose(announced: list[Entry]) -> Entry:
            if self._entries not in (None, announced):
                raise Failed("the file's scenarios differ from one import to the next")
            self._entries = announced
            if not self._is_wanted(index):
                raise Skipped
            send(started=name_of(announced[index]))
            return announced[index]

        entry = {"scenario": self._job.scenario or stem(self._path)}
        if self._entries:  # the announcement may tell enough to save a process
            entry = self._entries[index]
            if "skipped" in entry:
                return outcome_of(entry, "skipped", self._job.quick, entry["skipped"])
            if entry.get("lacks") in self._errors:
                return outcome_of(entry, "error", self._job.quick, entry["lacks"])
        module, arguments = worker_for(self._job, self._path, index, imports)
        outcome = self._trial.run(python_command(module, *arguments), entry, choose)
        if outcome.verdict == "error":
            self._errors.add(outcome.reason)
        return outcome
