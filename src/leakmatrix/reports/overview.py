"""Library versions against back ends: one square for all the results of each pair."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from leakmatrix.model.axes import AXES
from leakmatrix.reports.captions import caveats
from leakmatrix.reports.dimensions import CARD, in_order, points, spell
from leakmatrix.reports.grid import Grid
from leakmatrix.reports.headings import Heading
from leakmatrix.reports.severity import Room, needs, severity
from leakmatrix.results import seen
from leakmatrix.results.merge import order_of
from leakmatrix.results.status import LOOKS, Status
from leakmatrix.results.table import Column, Entry, natural

BackEnd = tuple[tuple[str, str], ...]  # axes and their values

_AXES = [
    name
    for name, axis in AXES.items()
    if axis.form in ("pinned", "series") and axis.label not in seen.ORDINARY
]


class Usual(NamedTuple):
    """What holds for a square with no mark."""

    recorded: bool
    release: str


@dataclass(frozen=True, kw_only=True)
class Square:
    grid: Grid
    columns: list[Column]
    usual: Usual

    @cached_property
    def entries(self) -> list[Entry]:
        return [e for column in self.columns for e in column.entries.values() if not e.is_control]

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(entry.status for entry in self.entries)
        return {status: found[status] for status in LOOKS if found[status]}

    def worst(self, entries: Sequence[Entry]) -> Entry | None:
        steps = {entry: found.steps for entry in entries if (found := severity(entry))}
        return min(steps, key=steps.__getitem__, default=None)

    def marks(self, quoted: Sequence[Entry]) -> list[str]:
        leaks = [entry for entry in quoted if entry.status != "clean"]
        marks = caveats(quoted) + [
            m for e in leaks for m in ("quick", "model") if getattr(e.outcome, m)
        ]
        marks += ["recorded" for e in quoted if e.result.recorded and not self.usual.recorded]
        marks += [
            f"by {e.result.release}" for e in quoted if e.result.release != self.usual.release
        ]
        return list(dict.fromkeys(marks))

    def peaks(self) -> dict[Room, tuple[Entry, str]]:
        """For the card and the host, the result and the meter with the highest peak."""
        found = [(e, room, meter) for e in self.entries for room, meter in needs(e).items()]
        found.sort(key=lambda each: each[0].outcome.peaks[each[2]])
        return {room: (entry, meter) for entry, room, meter in found}

    @property
    def lacks_peaks(self) -> bool:
        gaps = (e for e in self.entries if not e.outcome.peaks)
        return any(entry.status != "skipped" for entry in gaps)


Rows = dict[tuple[Grid, str], dict[BackEnd, Square]]  # by library and version


def overview(
    grids: Sequence[Grid], *, peaks: bool = False
) -> tuple[dict[BackEnd, Heading], Rows, Usual]:
    """The back ends, and the squares. With `peaks`, only of the cells that have some."""
    every = {
        column: grid
        for grid in grids
        for column in grid.columns
        if not grid.foreign and (not peaks or any(e.outcome.peaks for e in column.entries.values()))
    }
    ends: defaultdict[BackEnd, list[Column]] = defaultdict(list)
    for column in sorted(every, key=lambda column: order_of(column, _AXES)):
        ends[_back_end(column)].append(column)
    results = [result for column in every if column.attempted for result in column.results]
    releases = Counter(result.release for result in results)
    usual = Usual(
        all(r.recorded for r in results), max(releases, key=releases.__getitem__, default="")
    )
    placed: defaultdict[tuple[Grid, str], defaultdict[BackEnd, list[Column]]]
    placed = defaultdict(lambda: defaultdict(list))
    named = {grid: _naming_axes(grid) for grid in grids}
    for column, grid in every.items():
        words = (
            level.prefix * level.ordered + text
            for level, text in grid.headings[column].items()
            if text and level.axis in named[grid]
        )
        placed[grid, ", ".join(words)][_back_end(column)].append(column)
    rows = {
        # That no machine ran a cell today says nothing beside what was recorded for it.
        key: {
            end: Square(grid=key[0], columns=[c for c in own if c.attempted] or own, usual=usual)
            for end, own in found.items()
        }
        for key, found in placed.items()
    }
    return _headings(ends), rows, usual


def _back_end(column: Column) -> BackEnd:
    return tuple((name, value) for name in _AXES if (value := getattr(column.axes, name)))


def _naming_axes(grid: Grid) -> set[str]:
    """Those that make a row: not a variant that only goes with its back end."""
    named = set()
    for name, axis in AXES.items():
        pairs = {(_back_end(column), getattr(column.axes, name)) for column in grid.columns}
        echoes = axis.form == "name" and len(pairs) == len(dict(pairs))
        if name not in _AXES and not echoes and any(value for _, value in pairs):
            named.add(name)
    return named


def _headings(ends: dict[BackEnd, list[Column]]) -> dict[BackEnd, Heading]:
    """A back end that the matrix leaves unpinned is headed by every version that it became."""
    placed = points([column for columns in ends.values() for column in columns])
    levels = [d for d in in_order(placed.values()) if d.axis in _AXES or d == CARD]
    return {
        end: {
            d: ", ".join(sorted({spell(d, placed[c].get(d, "")) for c in own} - {""}, key=natural))
            for d in levels
        }
        for end, own in ends.items()
    }
