"""The merged table, which every output format draws."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePath
from typing import Literal

from packaging.version import InvalidVersion, Version

from leakmatrix.errors import ExitCode
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Outcome
from leakmatrix.results import seen
from leakmatrix.results.status import LOOKS, MEASURED, Effect, Status, code_for
from leakmatrix.results.store import WHOLE_CELL, CellResult, Known


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Entry:
    """One scenario in one column."""

    result: CellResult
    outcome: Outcome
    status: Status
    known: Known | None = None
    effect: Effect | None = None
    controls: tuple["Entry", ...] = ()

    @property
    def role(self) -> Literal["full", "quick", "recorded"]:
        return "recorded" if self.result.recorded else "quick" if self.outcome.quick else "full"

    @property
    def is_counted(self) -> bool:
        return self.result.use != "shown"

    @property
    def is_control(self) -> bool:
        return self.outcome.control_of is not None

    @property
    def verdict(self) -> str:
        return self.status if self.result.foreign else self.outcome.verdict

    @property
    def word(self) -> str:
        return (self.effect or self.verdict) if self.is_control else LOOKS[self.status][1]

    @property
    def is_files_error(self) -> bool:
        """A file that fails as a whole is named by its stem, and a folder by its path."""
        file = self.outcome.file
        names = (PurePath(file).stem, f"{file}/")
        return self.outcome.verdict == "error" and self.outcome.scenario in names

    @property
    def link(self) -> str | None:
        return (self.known and self.known.link) or self.outcome.link

    @property
    def stopped_leaking(self) -> bool:
        listed = self.known is not None and not self.is_control
        return listed and self.status == "clean" and not self.outcome.quick


@dataclass(frozen=True, kw_only=True, eq=False)
class Column:
    """One cell as it really was, or one foreign file."""

    axes: Axes
    entries: dict[str, Entry]  # by scenario
    mark: str = ""  # tells it from other columns of the same cell and card

    @cached_property
    def results(self) -> list[CellResult]:
        """Where its entries come from, the newest first."""
        results = {id(entry.result): entry.result for entry in self.entries.values()}
        return sorted(results.values(), key=lambda result: result.date, reverse=True)

    @cached_property
    def foreign(self) -> bool:
        return self.results[0].foreign is not None

    @cached_property
    def recorded(self) -> bool:
        return all(result.recorded for result in self.results)

    @property
    def attempted(self) -> bool:
        return self.counts.keys() != {"not-run"}

    @cached_property
    def quick(self) -> bool:
        measured = [entry for entry in self.entries.values() if entry.status in MEASURED]
        return bool(measured) and all(entry.outcome.quick for entry in measured)

    @cached_property
    def seen(self) -> dict[str, str]:
        """What holds for all of its results, which may be of different patch releases."""
        found: dict[str, str] = {}
        for each in self.results:
            differing = {k: v for k, v in each.seen.items() if found.get(k, v) != v}
            found |= each.seen | seen.roughly(differing)
        return found

    @property
    def card(self) -> str | None:
        return self.seen.get(seen.CARD)

    @cached_property
    def counts(self) -> dict[Status, int]:
        return _count(self.entries.values())

    @property
    def unmarked_name(self) -> str:
        return f"{self.axes.id} on {self.card}" if self.card else self.axes.id

    @property
    def name(self) -> str:
        """For display. It changes with the columns that stand beside this one."""
        return f"{self.unmarked_name} ({self.mark})" if self.mark else self.unmarked_name

    def entry_for(self, scenario: str) -> Entry | None:
        """A scenario's entry, or the one that says why the cell did not get to it."""
        return self.entries.get(scenario) or self.entries.get(WHOLE_CELL)


@dataclass(frozen=True, kw_only=True)
class Table:
    columns: tuple[Column, ...]
    problems: tuple[str, ...] = ()  # files that are empty or broken, each named
    unused: tuple[str, ...] = ()  # entries of `known-leaks` that cover nothing
    sections: Mapping[str, str] = field(default_factory=dict)  # by library

    @cached_property
    def entries(self) -> list[tuple[Column, Entry]]:
        return [(column, entry) for column in self.columns for entry in column.entries.values()]

    @cached_property
    def counts(self) -> dict[Status, int]:
        return _count(entry for _, entry in self.entries)

    @cached_property
    def recorded(self) -> bool:
        """Whether all of it is, so that one mention is enough."""
        return all(e.result.recorded for _, e in self.entries if e.status != "not-run")

    @cached_property
    def measured(self) -> bool:
        """Whether anything was measured.

        Recorded results do not answer for a fresh run, nor other tools' tests for cells.
        """
        results = [entry for _, entry in self.entries if entry.is_counted and not entry.is_control]
        cells = [entry for entry in results if not entry.result.foreign]
        fresh = [entry for entry in cells if not entry.result.recorded]
        return any(entry.status in MEASURED for entry in fresh or cells or results)

    @cached_property
    def exit_code(self) -> ExitCode:
        code = code_for(_count(entry for _, entry in self.entries if entry.is_counted))
        if code == ExitCode.OK and (self.problems or not self.measured):
            return ExitCode.UNDECIDED
        return code


def _count(entries: Iterable[Entry]) -> dict[Status, int]:
    """How many results have each status, the gravest first. Controls do not count."""
    counts = Counter(entry.status for entry in entries if not entry.is_control)
    return {status: counts[status] for status in LOOKS if counts[status]}


@cache
def release(text: str) -> Version | None:
    """A version's place among releases; None for a git ref or a path. `latest` is last."""
    try:
        return Version("9999!0" if text.partition(" (")[0] == seen.LATEST else text)
    except InvalidVersion:
        return None


@cache
def natural(text: str | None) -> tuple[object, ...]:
    """A sort key under which 2.9 comes before 2.10, alone or within a name."""
    if text is None:
        return (0,)
    if version := release(text):
        return (1, version, text)
    parts = re.split(r"([0-9]{1,30})", text)
    return (2, [int(part) if odd % 2 else part for odd, part in enumerate(parts)], text)
