"""All that the terminal, the page and the Markdown say about a table, worked out once."""

from dataclasses import dataclass
from typing import Self

from leakmatrix.model.units import format_rate
from leakmatrix.reports.blame import blame
from leakmatrix.reports.grid import Grid, Row, grids
from leakmatrix.reports.hints import commands
from leakmatrix.reports.notes import Note, notes
from leakmatrix.results.history import Change, History, own_entries
from leakmatrix.results.status import GRAVITY
from leakmatrix.results.table import Table
from leakmatrix.text import listed, one_line


@dataclass(frozen=True, kw_only=True)
class Leak:
    """A scenario that leaks in some cell of a library."""

    library: str
    row: Row
    new: bool
    topic: str  # the list that it belongs in
    recorded: bool  # only recorded results show it, in a table that has fresh ones too
    rate: str  # the largest, as a sentence
    blame: str
    remedy: str  # what its controls do
    links: tuple[str, ...]
    commands: dict[str, str]  # for the cell where it is gravest

    @property
    def marks(self) -> str:
        return " (model)" * self.row.model + " (recorded)" * self.recorded


@dataclass(frozen=True, kw_only=True)
class Report:
    table: Table
    grids: list[Grid]
    leaks: list[Leak]  # the new ones first
    notes: dict[str, list[Note]]
    history: History

    @classmethod
    def of(cls, table: Table, history: History) -> Self:
        laid_out = grids(table)
        leaks = [
            leak for grid in laid_out for row in grid.rows if (leak := _leak(table, grid, row))
        ]
        leaks.sort(key=lambda leak: not leak.new)
        return cls(
            table=table, grids=laid_out, leaks=leaks, notes=notes(table, history), history=history
        )

    @property
    def changes(self) -> tuple[Change, ...]:
        """A table with no cell adds no run to the history, whose last is then another's."""
        has_cells = own_entries(self.table)
        return self.history.runs[-1].changes if has_cells and self.history.runs else ()


def _leak(table: Table, grid: Grid, row: Row) -> Leak | None:
    found = {column: column.entries.get(row.scenario) for column in grid.columns}
    leaks = [entry for entry in found.values() if entry and entry.verdict == "leak"]
    if not leaks or row.control_of is not None:
        return None
    findings = [finding for entry in leaks for finding in entry.chief_findings[-1:]]
    largest = max(findings, key=lambda f: (f.unit == "bytes", f.per_step), default=None)
    rate = f"{format_rate(largest)}." if largest else ""
    gravest = max(leaks, key=lambda e: (GRAVITY[e.status], not e.result.recorded))
    new = [c.axes.id for c, entry in found.items() if entry and entry.status == "leak"]
    where = f" New in {listed(new, 2)}." if 0 < len(new) < len(leaks) else ""
    return Leak(
        library=grid.title,
        row=row,
        new=bool(new),
        topic="New leaks" if new else grid.section or "Known leaks",
        recorded=not table.recorded and all(entry.result.recorded for entry in leaks),
        rate=f"Up to {rate}" if len(set(map(format_rate, findings))) > 1 else rate,
        blame=one_line(blame(grid.columns, row.scenario) + where, 1000),
        remedy=_remedy(grid, row),
        links=tuple(dict.fromkeys(one_line(entry.link) for entry in leaks if entry.link)),
        commands=commands(gravest, grid.neighbours),
    )


def _remedy(grid: Grid, parent: Row) -> str:
    """Which controls help, claiming `stops it` only if that holds wherever it leaks."""
    helps: dict[str, list[str]] = {
        "Stopped by": [],
        "Stopped in some cells by": [],
        "Reduced by": [],
    }
    stops, stops_some, reduces = helps.values()
    leaking = [
        column
        for column in grid.columns
        if (entry := column.entries.get(parent.scenario)) and entry.outcome.verdict == "leak"
    ]
    for row in (row for row in grid.rows if row.control_of == parent.scenario):
        effects = {entry.effect if (entry := row.entry(column)) else None for column in leaking}
        if effects == {"stops it"}:
            stops.append(row.label)
        elif "stops it" in effects:
            stops_some.append(row.label)
        elif "reduces it" in effects:
            reduces.append(row.label)
    return one_line(" ".join(f"{verb}: {listed(names)}." for verb, names in helps.items() if names))
