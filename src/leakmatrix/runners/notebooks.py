"""A job's notebooks go into a cell as scripts, and their lines come back as the cells have them."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from leakmatrix.errors import UsageError
from leakmatrix.matrix import notebook
from leakmatrix.model.protocol import Job, Record
from leakmatrix.model.records import Outcome
from leakmatrix.probe.sources.recognition import is_notebook

T = TypeVar("T", Record, Outcome)


class Notebooks(ExitStack):
    def __init__(self, files: Iterable[str]) -> None:
        super().__init__()
        self.scripts: dict[str, Path] = {}
        self._unreadable: dict[str, str] = {}
        for file in filter(is_notebook, files):
            try:
                self.scripts[file] = self.enter_context(notebook.as_script(Path(file)))
            except UsageError as error:
                self._unreadable[file] = str(error)

    def as_run(self, job: Job) -> Job:
        for script in self.scripts.values():
            if (asked := job.inspection) and asked.loop:
                asked = replace(asked, loop=notebook.in_script(asked.loop, script))
                job = replace(job, inspection=asked)
        return job

    def as_written(self, record: Record) -> Record:
        if (outcome := record.outcome) and (why := self._unreadable.get(outcome.file)):
            failure = Outcome(outcome.scenario, "error", file=outcome.file, reason=why)
            return Record(record.format, outcome=failure)
        return self.in_cells(record)

    def command(self, words: list[str]) -> tuple[list[str], str | None]:
        """With where to start: a notebook runs in its own folder, and in the active Python."""
        if why := self._unreadable.get(words[0]):
            raise UsageError(why)
        if not (script := self.scripts.get(words[0])):
            return words, None
        folder, python = str(Path(words[0]).absolute().parent), shutil.which("python3")
        return [os.path.abspath(python or sys.executable), str(script), *words[1:], folder], folder

    def in_cells(self, value: T) -> T:
        if not self.scripts:
            return value
        return msgspec.convert(self._in_cells(msgspec.to_builtins(value)), type(value))

    def _in_cells(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._in_cells(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._in_cells(each) for each in value]
        for script in self.scripts.values() if isinstance(value, str) else ():
            value = notebook.in_cells(value, script)
        return value
