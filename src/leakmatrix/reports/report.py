"""All that the terminal, the page and the Markdown say about a table, worked out once."""

from dataclasses import dataclass
from typing import Self

from leakmatrix.model.records import Outcome
from leakmatrix.reports.answer import Advice, advice, conclusion, watched
from leakmatrix.reports.grid import Grid, grids
from leakmatrix.reports.hints import Hints
from leakmatrix.reports.leak import Leak
from leakmatrix.reports.notes import Note, notes
from leakmatrix.reports.public import Public, public_reports
from leakmatrix.results.history import Change, History, own_entries
from leakmatrix.results.table import Table


@dataclass(frozen=True, kw_only=True)
class Report:
    table: Table
    grids: list[Grid]
    hints: Hints
    leaks: list[Leak]  # the new ones first
    conclusion: str
    advice: list[Advice]
    public: list[Public]
    notes: dict[str, list[Note]]
    history: History

    @classmethod
    def of(cls, table: Table, history: History) -> Self:
        hints = Hints(table.columns)
        laid_out = grids(table, hints)
        found = (
            Leak.of(grid, row, all_recorded=table.recorded)
            for grid in laid_out
            for row in grid.rows
        )
        leaks = sorted(filter(None, found), key=lambda leak: not leak.new)
        advised = advice(laid_out, leaks)
        return cls(
            table=table,
            grids=laid_out,
            hints=hints,
            leaks=leaks,
            conclusion=conclusion(table, leaks, advised),
            advice=advised,
            public=public_reports(laid_out, leaks),
            notes=notes(table, history),
            history=history,
        )

    @property
    def program(self) -> Outcome | None:
        return watched(self.table)

    @property
    def choices(self) -> list[Advice]:
        """The advice that says more than the list of leaks: some other cell is better."""
        return [each for each in self.advice if not each.leak or each.leak.place]

    @property
    def changes(self) -> tuple[Change, ...]:
        """A table with no cell adds no run to the history, whose last is then another's."""
        has_cells = own_entries(self.table)
        return self.history.runs[-1].changes if has_cells and self.history.runs else ()
