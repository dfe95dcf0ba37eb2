"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from leakmatrix.reports.grid import Grid, Row, caption, headings, levels
from leakmatrix.reports.notes import Note, headline, provenance, tallies
from leakmatrix.reports.report import Report
from leakmatrix.reports.status import FAILING, UNDECIDED, Status
from leakmatrix.reports.table import Column, Entry
from leakmatrix.reports.text import one_line, printable

_MAX_CELLS = 120  # beyond it the page is the place to read the table
_MAX_LINES = 30  # of one list, or one log
_STYLES: dict[Status, str] = {
    **dict.fromkeys(FAILING, "bold red"),
    **dict.fromkeys(UNDECIDED, "bold magenta"),
    "known": "yellow",
    "known-inconclusive": "yellow",
    "clean": "green",
    "passed": "green",
}


def show(report: Report) -> None:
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
    for title, new in (("New leaks", True), ("Known leaks", False)):
        leaks = [
            Note(
                where=one_line(f"{leak.library}: {leak.row.scenario}{leak.marks}"),
                text="\n".join([f"{leak.rate}. {leak.blame}", *leak.links]),
            )
            for leak in report.leaks
            if leak.new == new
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
    for paragraph in printable(text).splitlines():
        lines = Text(paragraph).wrap(console, max(20, console.width - indent), overflow="ignore")
        for line in lines:
            console.print(" " * indent + line.plain.rstrip(), style=style, soft_wrap=True)


def _show_notes(console: Console, title: str, notes: Sequence[Note]) -> None:
    if not notes:
        return
    console.print()
    _say(console, title, style="bold")
    for note in notes[:_MAX_LINES]:
        _say(console, note.where, 2)
        _say(console, note.text, 4 if note.where else 2)
        for line in printable(note.log).strip().splitlines()[-_MAX_LINES:]:
            console.print(f"    | {line}", style="dim", soft_wrap=True)
    if len(notes) > _MAX_LINES:
        _say(console, f"and {len(notes) - _MAX_LINES:,} more: see index.html", 2)


def _show_grid(console: Console, grid: Grid) -> None:
    """Draw the cells that ran, in as many parts as the width takes. The notes name the rest."""
    columns = grid.attempted
    rows = grid.telling_rows(columns)
    if not rows:
        return
    names = min(max(cell_len(_name(row)) for row in rows), console.width * 2 // 5)
    names = max(names, 8)
    for part in _parts(columns, rows, console.width - names):
        lines = levels([column for column, _ in part]).values()
        drawn = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
        )
        drawn.add_column(Text(one_line(grid.title)), width=names, overflow="fold")
        for index, (_, width) in enumerate(part):
            header = "\n".join(line[index] for line in lines)
            drawn.add_column(Text(header), width=width, overflow="fold")
        for row in grid.telling_rows([column for column, _ in part]):
            drawn.add_row(Text(_name(row)), *(_text(row.entry(c), c) for c, _ in part))
        console.print(Padding(drawn, (1, 0, 0, 0), expand=False))


def _name(row: Row) -> str:
    if row.control_of is not None:
        return f"  - {one_line(row.label)}"
    return one_line(row.label) + (" (model)" if row.model else "")


def _text(entry: Entry | None, column: Column) -> Text:
    if entry is None:
        return Text()
    word, detail = caption(entry, column)
    if entry.is_control:
        return Text(word, style="dim")
    text = Text(word.upper() if entry.status == "leak" else word, _STYLES.get(entry.status, "dim"))
    return text.append(f"\n{detail}") if detail else text


def _parts(
    columns: Sequence[Column], rows: Sequence[Row], room: int
) -> Iterator[list[tuple[Column, int]]]:
    """Columns with their widths, as many at a time as fit."""
    part: list[tuple[Column, int]] = []
    for column in columns:
        texts = [*headings(column).values(), *(_text(r.entry(column), column).plain for r in rows)]
        width = min(17, max(cell_len(line) for text in texts for line in text.split("\n")))
        if part and sum(w + 2 for _, w in part) + width + 2 > room:
            yield part
            part = []
        part.append((column, width))
    yield part
