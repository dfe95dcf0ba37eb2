"""What `explain` and `bisect` are asked about: FILE, FILE::NAME, or a name alone."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Cell, Suite
from leakmatrix.matrix.scenario_names import names_in
from leakmatrix.model.names import selects
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.probe.sources.recognition import is_notebook
from leakmatrix.runners.files import scenario_files


@dataclass(frozen=True, kw_only=True)
class Target:
    file: Path | None  # as it was given
    name: str | None  # of a scenario; for a test, what follows the file in its id
    is_test: bool = False
    suite: str | None = None  # the name of the GoogleTest, CTest or Go suite that `file` is

    @classmethod
    def parse(cls, text: str, scenario: str | None) -> Self:
        first, _, name = text.partition("::")
        file = Path(first)
        if not (file.suffix == ".py" or is_notebook(file) or _is_script(file)):
            return cls(file=None, name=f"{text}::{scenario}" if scenario and not name else text)
        name = name or (scenario or "").removeprefix(f"{file.name}::")
        # A file's name tells only with a test's id: FILE alone is a scenario file, as in `check`.
        by_file = "::" in text and bool(re.fullmatch(r"test_.*|.*_test", file.stem))
        is_test = by_file or ("::" in text + (scenario or "") and name.lower().startswith("test"))
        return cls(file=file, name=name or None, is_test=is_test)

    def existing(self) -> Self:
        if self.file is None or not (self.suite or self.file.is_file()):
            raise UsageError(f"{self.file or self.name} does not exist")
        return replace(self, file=self.file.absolute())

    def narrowed(self, scenario: str) -> Self:
        """To the one scenario or test that an outcome names."""
        return replace(self, name=scenario.partition("::")[2] if self.is_test else scenario)

    def covers(self, outcome: Outcome) -> bool:
        name = self.narrowed(outcome.scenario).name or ""
        in_file = self.file is not None and Path(outcome.file).name == self.file.name
        return in_file and selects(self.name or "*", name)

    def in_cell(self, cell: Cell) -> list[Self]:
        """The target in each of the cell's files that may hold it."""
        files = {file: False for entry in cell.scenarios for file in scenario_files(entry)}
        files |= dict.fromkeys(cell.tests, True)
        found = [
            replace(self, file=file, is_test=is_test)
            for file, is_test in files.items()
            if (_is_same(self.file, file) if self.file else _holds(file, self.name or ""))
        ]
        return found if found or self.file else self._in_suites(cell.suites)

    def _in_suites(self, suites: Sequence[Suite]) -> list[Self]:
        """A suite's path, with or without `::TEST`. Only a build could tell who has a bare name."""
        path, _, test = (self.name or "").partition("::")
        named = [
            suite
            for suite in suites
            if os.path.normpath(path) == suite.spelling or os.path.abspath(path) == str(suite.path)
        ]
        names = [
            (suite, test and suite.prefix + test.removeprefix(suite.prefix)) for suite in named
        ]
        return [
            replace(self, file=suite.path, name=name or None, suite=suite.name)
            for suite, name in names or [(suite, self.name or "") for suite in suites]
        ]

    def cell(self, cell: Cell) -> Cell:
        """The cell with nothing else to run. A test file with no name keeps the cell's choice."""
        assert self.file
        if self.suite:
            return replace(cell, scenarios=(), tests={})
        cell = replace(cell, suites=())
        if not self.is_test:
            return replace(cell, scenarios=(*cell.scenarios, self.file), tests={})
        names = (self.name,) if self.name else cell.tests.get(self.file, ("",))
        return replace(cell, scenarios=(), tests={self.file: names})

    def job(self, job: Job) -> Job:
        # Each version's suite lies in that version's tree.
        file = next((f for f, it in job.suites.items() if it.name == self.suite), str(self.file))
        if self.is_test:
            return replace(job, files=(file,), tests=job.tests or {file: (self.name or "",)})
        return replace(job, files=(file,), scenario=self.name)


def _is_script(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(4) != b"\x7fELF"


def _is_same(given: Path, file: Path) -> bool:
    """A report names a test by its file's name alone."""
    if given.is_file():
        return given.resolve() == file.resolve()
    return file.parts[-len(given.parts) :] == given.parts


def _holds(file: Path, name: str) -> bool:
    return not names_in(file).isdisjoint([name, re.split(r"\[|::", name)[0]])
