"""What the probe needs of a test framework. A file of scenarios is a suite too."""

from __future__ import annotations

import os
from typing import Any

from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.probe.process.subject import python_command

# A scenario, a control or a test. `scenario` is the name of its row. With `skipped` or `error`,
# which hold the reason, it needs no process. With `program` it cannot be repeated, and is watched.
# With `test` its quick look goes further, since a gate passes it on that.
Entry = dict[str, Any]


class Suite:
    """Lists its tests, runs one again and again, and reads how that went."""

    can_be_split = True  # among several probes, each of which may be ended after any test

    def __init__(self, job: Job, path: str, scratch: str) -> None:
        """`scratch` is a folder that lasts until all of the suite's tests are judged."""
        self.job, self.path, self.scratch = job, path, scratch

    def entries(self) -> list[Entry] | None:
        """None where only its processes can tell. Each then announces them before its steps."""
        return None

    def command(self, entry: int | str) -> list[str]:
        """A process that speaks the step protocol for the entry at that place, or of that name."""
        raise NotImplementedError

    def prepare(self, folder: str) -> None:
        """Fill the empty folder in which a program is about to start."""

    def reviewed(self, outcome: Outcome) -> Outcome:
        """The outcome, corrected by what the framework printed."""
        return outcome

    def modules(self) -> set[str]:
        """The files that its processes have imported since it was last asked."""
        return set()

    def close(self) -> None:
        """After its last test."""


class PythonSuite(Suite):
    """One that a module of the probe loads, in the cell's interpreter."""

    def worker(self, entry: int | str) -> tuple[str, list[str]]:
        """That module and its arguments."""
        raise NotImplementedError

    def command(self, entry: int | str) -> list[str]:
        module, arguments = self.worker(entry)
        return python_command(module, *arguments)

    @property
    def imports(self) -> str:
        """The file in which the workers list what they have imported."""
        return os.path.join(self.scratch, "imports")

    def modules(self) -> set[str]:
        if not os.path.exists(self.imports):
            return set()
        with open(self.imports, "rb") as listed:
            os.unlink(self.imports)
            return set(os.fsdecode(listed.read()).split("\0")[:-1])
