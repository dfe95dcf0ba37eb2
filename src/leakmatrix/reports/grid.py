"""The table laid out for reading: a grid of scenarios by cells for each library."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import PurePath

from leakmatrix.model.units import count
from leakmatrix.reports.captions import coarsest_reach, marks_of
from leakmatrix.reports.dimensions import Dimension, Point, in_order, points, spell
from leakmatrix.reports.headings import Heading, as_lines, headings
from leakmatrix.reports.hints import Hints
from leakmatrix.reports.severity import severity
from leakmatrix.results.status import LOOKS, MEASURED, Status
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.results.table import Column, Entry, Table, natural

LONG = 30  # scenarios; a grid with more rolls its quiet rows up by file
_QUIET = ("clean", "passed", "skipped", "not-run")


@dataclass(frozen=True, kw_only=True)
class Row:
    scenario: str
    control_of: str | None
    model: bool = False
    file: str = ""

    @property
    def label(self) -> str:
        if self.control_of is None:
            return "whole cell" if self.scenario == WHOLE_CELL else self.scenario
        return self.scenario.removeprefix(f"{self.control_of}[").removesuffix("]")

    def entry(self, column: Column) -> Entry | None:
        """What stands in this row under a column. A control shows only where it ran."""
        if self.control_of is None:
            return column.entry_for(self.scenario)
        return column.entries.get(self.scenario)


@dataclass(frozen=True, kw_only=True)
class Roll:
    """The rows of one file that need no attention in any column."""

    file: str
    rows: Sequence[Row]

    @property
    def label(self) -> str:
        return f"{self.file or 'the rest'} ({len(self.rows):,})"

    def counts(self, column: Column) -> dict[Status, int]:
        found = Counter(entry.status for row in self.rows if (entry := row.entry(column)))
        return {status: found[status] for status in LOOKS if found[status]}

    def caption(self, column: Column) -> list[str]:
        """Its counts, its coarsest reach and its marks, each with a count unless all have it."""
        counts = [f"{n:,} {LOOKS[status][1]}" for status, n in self.counts(column).items()]
        entries = [entry for row in self.rows if (entry := row.entry(column))]
        found = Counter(mark for entry in entries for mark in marks_of(entry, column))
        found += Counter(model=sum(entry.outcome.model for entry in entries))
        marks = [mark if n == len(entries) else f"{mark} ({n:,})" for mark, n in found.items()]
        return list(filter(None, (*counts, coarsest_reach(entries), *marks)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    hints: Hints
    section: str = ""  # the heading under which it stands apart

    @property
    def foreign(self) -> bool:
        return self.columns[0].foreign

    @cached_property
    def attempted(self) -> list[Column]:
        """The columns that hold more than `not-run`."""
        return [column for column in self.columns if column.attempted]

    @cached_property
    def headings(self) -> dict[Column, Heading]:
        return headings(self.points, self.exact_points)

    @cached_property
    def points(self) -> dict[Column, Point]:
        return points(self.columns)

    @cached_property
    def exact_points(self) -> dict[Column, Point]:
        return points(self.columns, exact=True)

    def entries(self, row: Row) -> dict[Column, Entry]:
        return self._by_scenario[row.scenario]

    @cached_property
    def _by_scenario(self) -> dict[str, dict[Column, Entry]]:
        found: defaultdict[str, dict[Column, Entry]] = defaultdict(dict)
        for column in self.columns:
            for name, entry in column.entries.items():
                found[name][column] = entry
        return found

    @cached_property
    def series(self) -> list[tuple[Dimension, str, list[tuple[str, Column]]]]:
        """Cells that differ on one axis alone: its dimension, their name, and each one's value."""
        found = []
        for across in in_order(self.points.values()):
            alike = defaultdict(list)
            for column, point in self.points.items():
                # Another ICD has another version, and may have no driver or card.
                wide = across.form == "pinned" and not across.ordered
                rest = [
                    p for p in point.items() if p[0] != across and not (wide and _is_where(p[0]))
                ]
                if across in point:
                    alike[tuple(rest)].append((spell(across, point[across]), column))
            lines = {rest: line for rest, line in alike.items() if len(dict(line)) > 1}
            values = Counter(d for d, _ in {pair for key in lines for pair in key})
            for key, line in lines.items():
                name = ", ".join(d.prefix + spell(d, v) for d, v in key if values[d] > 1)
                found.append((across, name, sorted(line, key=lambda pair: natural(pair[0]))))
        return found

    @cached_property
    def _leaking(self) -> list[Row]:
        rows = (row for row in self.rows if row.control_of is None)
        return [r for r in rows if any(e.verdict == "leak" for e in self.entries(r).values())]

    def untried(self, columns: Sequence[Column]) -> list[str]:
        """A mark for the leaks that show in other cells or are listed here, and never ran here."""
        entries = [entry for column in columns for entry in column.entries.values()]
        tried = {e.outcome.scenario for e in entries if e.status in MEASURED}
        skipped = [entry for entry in entries if entry.status == "skipped"]
        # What a scenario or its whole file skips does not apply here, unless it is listed here.
        moot = {e.outcome.scenario for e in skipped} | {
            e.outcome.file for e in skipped if e.outcome.scenario == PurePath(e.outcome.file).stem
        }
        names = {row.scenario for row in self._leaking if moot.isdisjoint((row.scenario, row.file))}
        names = (names | {e.outcome.scenario for e in skipped if e.known}) - tried
        return [f"{count(len(names), 'leak')} not run"] * bool(names)

    def header(self, column: Column) -> list[str]:
        return as_lines(self.headings[column])

    def lines(self, columns: Sequence[Column]) -> list[Row | Roll]:
        """The telling rows. In a long grid each file's quiet ones are one line, after the rest."""
        rows = self.telling_rows(columns)
        if sum(row.control_of is None for row in rows) <= LONG:
            return list(rows)
        loud = {
            row.control_of or row.scenario
            for row in rows
            if row.control_of or any(_is_loud(row.entry(column)) for column in columns)
        }
        files = defaultdict(list)
        for row in rows:
            if (row.control_of or row.scenario) not in loud:
                files[row.file].append(row)
        rolls = [Roll(file=file, rows=quiet) for file, quiet in files.items() if len(quiet) > 1]
        rolled = {row for roll in rolls for row in roll.rows}
        return [*(row for row in rows if row not in rolled), *rolls]

    def telling_rows(self, columns: Sequence[Column]) -> list[Row]:
        """The rows that say something of these columns: a control only beside a leak."""

        def tells(row: Row, entry: Entry | None) -> bool:
            if entry is None or row.control_of is None:
                return entry is not None
            return entry.effect is not None or entry.status not in ("clean", "skipped", "not-run")

        return [row for row in self.rows if any(tells(row, row.entry(c)) for c in columns)]


def _is_where(dimension: Dimension) -> bool:
    return dimension.form in ("pinned", None) or dimension.axis == "driver"


def _is_loud(entry: Entry | None) -> bool:
    return entry is not None and (entry.status not in _QUIET or bool(entry.outcome.unseen))


def grids(table: Table, hints: Hints | None = None) -> list[Grid]:
    """Libraries share few scenarios, so each has a grid. So do files that share most tests."""
    libraries = defaultdict(list)
    files: defaultdict[int, list[Column]] = defaultdict(list)
    group_of: dict[str, int] = {}
    for column in table.columns:
        if not column.foreign:
            libraries[column.axes.library or "no library"].append(column)
            continue
        shared = Counter(group_of[name] for name in column.entries if name in group_of)
        group = next((g for g, n in shared.items() if 2 * n >= len(column.entries)), len(files))
        files[group].append(column)
        group_of.update(dict.fromkeys(column.entries, group))
    titled = [
        *libraries.items(),
        *((f"tests in {_files(group)}", group) for group in files.values()),
    ]
    hints = hints or Hints(table.columns)
    laid_out = [
        Grid(
            title=title,
            columns=tuple(cs),
            rows=_rows(cs),
            hints=hints,
            section=table.sections.get(title, ""),
        )
        for title, cs in titled
    ]
    order = ["", *(grid.section for grid in laid_out)]
    return sorted(laid_out, key=lambda grid: order.index(grid.section))


def _files(columns: Sequence[Column]) -> str:
    return columns[0].name if len(columns) == 1 else f"{len(columns)} files"


def _rows(columns: Sequence[Column]) -> tuple[Row, ...]:
    outcomes = {name: e.outcome for column in columns for name, e in column.entries.items()}
    models = {name for c in columns for name, e in c.entries.items() if e.outcome.model}
    # The whole cell needs a row of its own unless every scenario's row already says it.
    unfinished = any(WHOLE_CELL in c.entries and len(c.entries) > 1 for c in columns)
    rows = [
        Row(scenario=name, control_of=outcome.control_of, model=name in models, file=outcome.file)
        for name, outcome in outcomes.items()
        if name != WHOLE_CELL or unfinished or len(outcomes) == 1
    ]
    soonest: defaultdict[str, float] = defaultdict(lambda: math.inf)
    for name, entry in (pair for column in columns for pair in column.entries.items()):
        if found := severity(entry):
            soonest[name] = min(soonest[name], found.steps, 1e300)

    def place(row: Row) -> tuple[object, ...]:
        """The most severe leak comes first, and controls follow their scenario."""
        name = row.control_of or row.scenario
        return soonest[name], natural(name), bool(row.control_of), natural(row.scenario)

    return tuple(sorted(rows, key=place))


def split(columns: Sequence[Column], most: int) -> list[list[Column]]:
    """Parts of at most so many columns and of about one width, keeping each version together."""
    aim = len(columns) / max(1, math.ceil(len(columns) / most))
    parts: list[list[Column]] = []
    for _, same in groupby(columns, key=lambda column: column.axes.version):
        version = list(same)
        size = math.ceil(len(version) / math.ceil(len(version) / most))
        for piece in (version[start : start + size] for start in range(0, len(version), size)):
            if parts and len(parts[-1]) < aim and len(parts[-1]) + len(piece) <= most:
                parts[-1] += piece
            else:
                parts.append(piece)
    return parts
