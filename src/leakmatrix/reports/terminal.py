"""The report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from leakmatrix.reports.grid import Grid, Roll, Row, caption
from leakmatrix.reports.headings import as_rows
from leakmatrix.reports.notes import Note, headline, provenance, tallies
from leakmatrix.reports.report import Report
from leakmatrix.results.status import FAILING, UNDECIDED, Status
from leakmatrix.results.table import Column
from leakmatrix.text import one_line, printable

_MAX_CELLS = 120  # beyond it the page is the place to read the table
_MAX_NOTES = 30  # of one topic
_LOG_LINES = 20
_WIDE = 22  # characters in a column
_STYLES: dict[Status, str] = {
    **dict.fromkeys(FAILING, "bold red"),
    **dict.fromkeys(UNDECIDED, "bold magenta"),
    "known": "yellow",
    "known-inconclusive": "yellow",
    "clean": "green",
    "passed": "green",
}


def show(report: Report, *, commands: bool = True) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    table = report.table
    if sum(not column.foreign for column in table.columns) > _MAX_CELLS:
        _say(console, f"{len(table.columns):,} cells are too many to draw here: see index.html.")
    else:
        for grid in report.grids:
            if not grid.foreign:
                _show_grid(console, grid)
    files = [Note(text=f"{c.name}: {tallies(c.counts)}") for c in table.columns if c.foreign]
    _show_notes(console, "Test files", files)
    for title, same in groupby(report.leaks, key=lambda leak: leak.topic):
        leaks = [
            Note(
                where=one_line(f"{leak.library}: {leak.row.scenario}{leak.marks}"),
                text="\n".join([f"{leak.blame} {leak.rate}", *leak.links]),
                command="\n".join(leak.commands.values()) if leak.new and commands else "",
            )
            for leak in same
        ]
        _show_notes(console, title, leaks)
    for title, notes in report.notes.items():
        _show_notes(console, title, notes)
    _show_notes(console, "Since the last run", [Note(text=c.sentence) for c in report.changes])
    console.print()
    _say(console, "\n".join([*provenance(table), tallies(table.counts)]))
    style = ("bold green", "bold red", "", "bold magenta")[table.exit_code]
    _say(console, f"{headline(table)} (exit code {table.exit_code:d})", style=style)


def _say(console: Console, text: str, indent: int = 0, style: str = "") -> None:
    """Wrap at spaces only, so that a link or a cell's id can be copied whole."""
    wrapper = textwrap.TextWrapper(
        console.width, " " * indent, " " * indent, break_long_words=False, break_on_hyphens=False
    )
    for paragraph in filter(None, printable(text).splitlines()):
        console.print(wrapper.fill(paragraph), style=style, soft_wrap=True)


def _show_notes(console: Console, title: str, notes: Sequence[Note]) -> None:
    if not notes:
        return
    console.print()
    _say(console, title, style="bold")
    for note in notes[:_MAX_NOTES]:
        _say(console, note.where, 2)
        _say(console, note.text, 4 if note.where else 2)
        for line in printable(note.log).strip().splitlines()[-_LOG_LINES:]:
            console.print(f"    | {line}", style="dim", soft_wrap=True)
        for line in note.command.splitlines():
            console.print(f"    $ {line}", soft_wrap=True)
    if len(notes) > _MAX_NOTES:
        _say(console, f"and {len(notes) - _MAX_NOTES:,} more: see index.html", 2)


def _show_grid(console: Console, grid: Grid) -> None:
    """Draw the cells that ran, in as many parts as the width takes. The notes name the rest."""
    columns = grid.attempted
    rows = grid.lines(columns)
    if not rows:
        return
    labels = as_rows([grid.headings[column] for column in columns])
    names = min(max(map(cell_len, (*map(_name, rows), *labels))), console.width * 2 // 5)
    for part in _parts(grid, rows, console.width - names):
        drawn = RichTable(
            box=box.HORIZONTALS,
            show_header=False,
            show_edge=False,
            pad_edge=False,
            padding=(0, 0, 0, 1),
        )
        for width in (names, *part.values()):
            drawn.add_column(width=width, overflow="fold")
        for label, texts in as_rows([grid.headings[column] for column in part]).items():
            drawn.add_row(Text(label, "dim"), *(Text(text, "bold") for text in texts))
        drawn.add_section()
        for row in grid.lines(list(part)):
            drawn.add_row(Text(_name(row)), *(_text(row, column) for column in part))
        console.print()
        _say(console, one_line(f"{grid.section}: " * bool(grid.section) + grid.title), style="bold")
        console.print(drawn)


def _name(row: Row | Roll) -> str:
    if isinstance(row, Roll):
        return one_line(row.label)
    if row.control_of is not None:
        return f"  - {one_line(row.label)}"
    return one_line(row.label) + (" (model)" if row.model else "")


def _text(row: Row | Roll, column: Column) -> Text:
    if isinstance(row, Roll):
        return Text("\n".join(row.caption(column)), "dim")
    if (entry := row.entry(column)) is None:
        return Text()
    word, details = caption(entry, column)
    if entry.is_control:
        return Text(word, style="dim")
    text = Text(word.upper() if entry.status == "leak" else word, _STYLES.get(entry.status, "dim"))
    return text.append("".join(f"\n{one_line(detail)}" for detail in details))


def _parts(grid: Grid, rows: Sequence[Row | Roll], space: int) -> Iterator[dict[Column, int]]:
    """Columns with their widths, as many at a time as fit."""
    part: dict[Column, int] = {}
    for column in grid.attempted:
        texts = [text for [text] in as_rows([grid.headings[column]]).values()]
        texts += (_text(row, column).plain for row in rows)
        width = min(_WIDE, max(cell_len(line) for text in texts for line in text.split("\n")))
        if part and sum(part.values()) + width + 2 * (len(part) + 1) > space:
            yield part
            part = {}
        part[column] = width
    yield part
