"""The table laid out for reading: a grid of scenarios by cells for each library."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from leakmatrix.model.units import format_coarsest, format_size, largest_reach
from leakmatrix.reports.headings import Heading, as_lines, headings
from leakmatrix.reports.hints import Neighbours
from leakmatrix.results.status import LOOKS, Status
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.results.table import Column, Entry, Table, natural
from leakmatrix.text import one_line

LONG = 30  # scenarios; a grid with more rolls its quiet rows up by file
_QUIET = ("clean", "passed", "skipped", "not-run")


@dataclass(frozen=True, kw_only=True)
class Row:
    scenario: str
    control_of: str | None
    model: bool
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
        found = Counter(mark for entry in entries for mark in _marks(entry, column))
        found += Counter(model=sum(entry.outcome.model for entry in entries))
        marks = [mark if n == len(entries) else f"{mark} ({n:,})" for mark, n in found.items()]
        return list(filter(None, (*counts, coarsest_reach(entries), *marks)))


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    section: str = ""  # the heading under which it stands apart

    @property
    def foreign(self) -> bool:
        return self.columns[0].foreign

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.columns)

    @cached_property
    def attempted(self) -> list[Column]:
        """The columns that hold more than `not-run`."""
        return [column for column in self.columns if column.attempted]

    @cached_property
    def headings(self) -> dict[Column, Heading]:
        return headings(self.columns)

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


def _is_loud(entry: Entry | None) -> bool:
    return entry is not None and (entry.status not in _QUIET or bool(entry.outcome.unseen))


def grids(table: Table) -> list[Grid]:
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
    laid_out = [
        Grid(title=title, columns=tuple(cs), rows=_rows(cs), section=table.sections.get(title, ""))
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
    rows.sort(
        key=lambda r: (natural(r.control_of or r.scenario), bool(r.control_of), natural(r.scenario))
    )
    return tuple(rows)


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


def coarsest_reach(entries: Iterable[Entry | None]) -> str:
    """`< 16 B heap`: what all the clean ones among some results would have seen, or ""."""
    reaches = [entry.outcome.reach for entry in entries if entry and entry.status == "clean"]
    return f"< {text}" if (text := format_coarsest(largest_reach(reaches))) else ""


def caveats(entries: Iterable[Entry]) -> list[str]:
    """What weakens the clean ones among some results, for a summary too small for their marks."""
    clean = [e.outcome for e in entries if e.status == "clean" and not e.is_control]
    holds = {
        "quick": any(outcome.quick for outcome in clean),
        "not all seen": any(outcome.unseen or outcome.blind for outcome in clean),
    }
    return [caveat for caveat in holds if holds[caveat]]


def caption(entry: Entry, column: Column) -> tuple[str, tuple[str, ...]]:
    """What a table's cell says: its verdict, and under it the rate and the marks."""
    details = [format_size(finding) for finding in entry.chief_findings]
    if reach := coarsest_reach([entry]):
        details.append(reach)
    return entry.word, (*details, *_marks(entry, column))


def _marks(entry: Entry, column: Column) -> Iterator[str]:
    """Those that the column's heading does not carry."""
    outcome = entry.outcome
    if outcome.unseen:
        yield one_line(f"not seen: {', '.join(outcome.unseen)}", 60)
    if outcome.quick and not column.quick:
        yield "quick"
    if entry.stopped_leaking:
        yield "was known"
    if outcome.blind and entry.status == "clean":
        yield f"blind: {', '.join(outcome.blind)}"
    if entry.result.recorded and not column.recorded:
        yield "recorded"
