"""Catching a misspelled scenario name without running the scenario files."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix.spelling import nearest


class ScenarioNames:
    """Only a cell can tell which scenarios a file makes, so only a near miss is refused."""

    def __init__(self) -> None:
        self._names: dict[Path, set[str]] = {}

    def check(self, patterns: Iterable[str], paths: Collection[Path]) -> None:
        for pattern in patterns:
            if "*" in pattern:
                continue
            names = sorted({name for path in paths for name in self._under(path)})
            close = nearest(pattern, names, cutoff=0.8)
            if close and close.casefold() != pattern.casefold():
                raise UsageError(
                    f"these cells have no scenario {pattern!r}; did you mean {close!r}?"
                )

    def _under(self, path: Path) -> set[str]:
        """The names of the files, and of the functions in them."""
        if path not in self._names:
            names = self._names[path] = set()
            for file in path.rglob("*.py") if path.is_dir() else [path]:
                names.add(file.stem)
                with suppress(OSError):
                    names.update(re.findall(r"def (\w+)", file.read_text("utf-8", "replace")))
        return self._names[path]
