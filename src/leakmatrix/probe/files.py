"""Judges what one file holds, each scenario, control or test in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from leakmatrix.model.names import selects
from leakmatrix.model.protocol import CHANGING, Job
from leakmatrix.model.records import Outcome
from leakmatrix.probe.process.outlet import send
from leakmatrix.probe.process.subject import Failed, Skipped
from leakmatrix.probe.process.template import Template
from leakmatrix.probe.suites.base import Entry, Suite
from leakmatrix.probe.suites.kinds import open_suite
from leakmatrix.probe.trial import Trial, name_of, outcome_of


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


class File:
    """Where the suite cannot list its entries, the first process tells what else it holds."""

    def __init__(self, job: Job, trial: Trial, path: str) -> None:
        self._job, self._trial, self._path = job, trial, path
        self._entries: list[Entry] | None = None
        self._wanted: list[int] = []  # their places
        self._announces = True
        self._errors: set[str] = set()  # the reasons so far
        self._template = Template()

    def outcomes(self) -> Iterator[Outcome]:
        with open_suite(self._job, self._path) as suite, closing(self._template):
            for outcome in self._outcomes(suite):
                if files := suite.modules():  # first, since the host may end us at an outcome
                    send(modules=tuple(sorted(files)))
                if outcome:
                    yield outcome
        names = dict.fromkeys(entry["scenario"] for entry in self._entries or ())
        if names and self._job.scenario and self._job.scenario not in names:
            reason = f"the file has no such scenario, only {', '.join(names)}"
            yield Outcome(self._job.scenario, "error", reason=reason)

    def _outcomes(self, suite: Suite) -> Iterator[Outcome | None]:
        """None for a first process that only told what the file holds."""
        if (entries := suite.entries()) is not None:
            self._announces = False
            self._complete_name(entries)
            self._plan(suite, entries)
        else:
            outcome = self._judge(suite, 0)
            yield outcome if self._entries is None or 0 in self._wanted else None
        for index in self._wanted:
            if index or not self._announces:
                yield suite.reviewed(self._judge(suite, index))

    def _complete_name(self, entries: list[Entry]) -> None:
        """A test may be asked for without its package or binary, where only one has it."""
        names = [entry["scenario"] for entry in entries]
        fitting = [name for name in names if f"::{name}".endswith(f"::{self._job.scenario}")]
        if self._job.scenario and len(fitting) == 1:
            self._job = replace(self._job, scenario=fitting[0])

    def _plan(self, suite: Suite, entries: list[Entry]) -> None:
        asked = [index for index, entry in enumerate(entries) if self._is_asked_for(entry)]
        # What could not be listed may hold the tests that were asked for.
        asked = asked or [index for index, entry in enumerate(entries) if "error" in entry]
        part, self._entries = self._job.part, entries
        self._wanted = [index for index in asked if not part or name_of(entries[index]) in part]
        if suite.can_be_split:
            send(planned=tuple(name_of(entries[index]) for index in self._wanted))

    def _is_asked_for(self, entry: Entry) -> bool:
        job, name = self._job, entry["scenario"]
        return (
            job.scenario in (None, name)
            and (not job.only or any(selects(pattern, name) for pattern in job.only))
            and (name not in job.judged if entry.get("control") is None else job.controls)
        )

    def _judge(self, suite: Suite, index: int) -> Outcome:
        def choose(announced: list[Entry]) -> Entry:
            if self._entries is None:
                self._plan(suite, announced)
            elif self._entries != announced:
                raise Failed(CHANGING)
            if index not in self._wanted:
                raise Skipped
            send(started=name_of(announced[index]))
            return announced[index]

        entry, quick = {"scenario": self._job.scenario or stem(self._path)}, self._job.quick
        if self._entries:  # the list may tell enough to save a process
            entry = self._entries[index]
            if "skipped" in entry:
                return outcome_of(entry, "skipped", quick, entry["skipped"])
            if "error" in entry:
                return replace(outcome_of(entry, "error", quick, entry["error"]), log=entry["log"])
            if entry.get("lacks") in self._errors:
                return outcome_of(entry, "error", quick, entry["lacks"])
        if not self._announces:
            send(started=name_of(entry))
            if entry.get("program"):
                return self._trial.watch(suite.command(index), entry, suite.prepare)
            outcome = self._trial.run(suite.command(index), entry, None)
        else:
            # Tests come in numbers. Most files of scenarios hold one, which is spared the copy.
            many = not self._job.scenario and (self._entries or self._path in self._job.tests)
            self._template.entry, template = index, self._template if many else None
            outcome = self._trial.run(suite.command(index), entry, choose, template)
        if outcome.verdict == "error":
            self._errors.add(outcome.reason)
        return outcome
