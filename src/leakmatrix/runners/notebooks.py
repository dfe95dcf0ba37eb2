"""A job's notebooks go into a cell as scripts, and their lines come back as the cells have them."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from leakmatrix.errors import UsageError
from leakmatrix.matrix import notebook
from leakmatrix.model.protocol import Record
from leakmatrix.model.records import Outcome


class Notebooks(ExitStack):
    def __init__(self, files: Iterable[str]) -> None:
        super().__init__()
        self.scripts: dict[str, Path] = {}
        self._unreadable: dict[str, str] = {}
        for file in (file for file in files if file.endswith(notebook.SUFFIX)):
            try:
                self.scripts[file] = self.enter_context(notebook.as_script(Path(file)))
            except UsageError as error:
                self._unreadable[file] = str(error)

    def as_written(self, record: Record) -> Record:
        if (outcome := record.outcome) and (why := self._unreadable.get(outcome.file)):
            failure = Outcome(outcome.scenario, "error", file=outcome.file, reason=why)
            return Record(record.format, outcome=failure)
        if not (self.scripts and (record.outcome or record.sites)):
            return record
        return msgspec.convert(self._in_cells(msgspec.to_builtins(record)), Record)

    def _in_cells(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._in_cells(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._in_cells(each) for each in value]
        for script in self.scripts.values() if isinstance(value, str) else ():
            value = notebook.in_cells(value, script)
        return value
