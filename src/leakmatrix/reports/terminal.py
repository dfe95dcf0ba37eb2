"""The report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from leakmatrix import console as messages
from leakmatrix.reports.captions import caption
from leakmatrix.reports.grid import Grid, Roll, Row
from leakmatrix.reports.headings import as_rows
from leakmatrix.reports.leak import Leak
from leakmatrix.reports.notes import GRAVE, Note, headline, provenance, tallies
from leakmatrix.reports.report import Report
from leakmatrix.results.status import FAILING, UNDECIDED, Status
from leakmatrix.results.table import Column
from leakmatrix.text import one_line, printable

_SCREEN = 60  # lines
_BRIEF_NOTES = 8  # in a short answer, shared among its topics
_BRIEF_LOG_LINES = 4
_CHOICES = 5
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


def show(report: Report, *, page: Path | None = None) -> None:
    """Print all of it if that fits a screen or no `page` holds it, and otherwise the answer."""
    console, table = Console(highlight=False, markup=False, emoji=False), report.table
    brief = page is not None and not messages.verbose
    if not (brief and len(table.entries) > _SCREEN):
        with console.capture() as everything:
            _show_all(console, report)
        brief = brief and everything.get().count("\n") > _SCREEN
    if report.advice:
        console.print()
        choices = [Note(where=a.title, text=f"{a.scenario} {a.text}") for a in report.choices]
        _say(console, report.conclusion, style="bold")
        _show_notes(console, "", choices, _CHOICES)
    if brief:
        _show_answer(console, report)
    else:
        console.file.write(everything.get())
    console.print()
    _say(console, "\n".join([*(() if brief else provenance(table)), tallies(table.counts)]))
    if page:
        more = " (--verbose prints it here)" * brief
        console.print(printable(f"The whole table is in {_short(page)}{more}"), soft_wrap=True)
    style = ("bold green", "bold red", "", "bold magenta")[table.exit_code]
    _say(console, f"{headline(table)} (exit code {table.exit_code:d})", style=style)


def _show_all(console: Console, report: Report) -> None:
    columns = report.table.columns
    if sum(not column.foreign for column in columns) > _MAX_CELLS:
        _say(console, f"{len(columns):,} cells are too many to draw here: see index.html.")
    else:
        for grid in report.grids:
            if not grid.foreign:
                _show_grid(console, grid)
    files = [Note(text=f"{c.name}: {tallies(c.counts)}") for c in columns if c.foreign]
    _show_notes(console, "Test files", files)
    for title, leaks in groupby(report.leaks, key=lambda leak: leak.topic):
        _show_notes(console, title, [_note(leak) for leak in leaks])
    public = [Note(where=f"{each.name}: {each.word}", text=each.text) for each in report.public]
    _show_notes(console, "Public reports", public)
    for title, notes in report.notes.items():
        _show_notes(console, title, notes)
    _show_notes(console, "Since the last run", [Note(text=c.sentence) for c in report.changes])


def _show_answer(console: Console, report: Report) -> None:
    """What is new and what could not be told, each cause once."""
    topics = {
        "New leaks": [_note(leak) for leak in report.leaks if leak.new],
        **{title: report.notes.get(title, []) for title in GRAVE},
        "Since the last run": [Note(text=change.sentence) for change in report.changes],
    }
    most = max(1, _BRIEF_NOTES // max(1, sum(map(bool, topics.values()))))
    for title, notes in topics.items():
        _show_notes(console, title, [_cut(*each) for each in enumerate(notes)], most)


def _cut(place: int, note: Note) -> Note:
    """The first of a topic keeps its commands and the end of its log."""
    note = replace(note, where=one_line(note.where, 160), text=one_line(note.text))
    if place:
        return replace(note, log="", command="")
    end = printable(note.log).strip().splitlines()[-_BRIEF_LOG_LINES:]
    return replace(note, log="\n".join(one_line(line, 200) for line in end))


def _note(leak: Leak) -> Note:
    return Note(
        where=one_line(f"{leak.grid.title}: {leak.row.scenario}{leak.marks}"),
        text="\n".join([f"{leak.blame} {leak.rate}", *leak.links]),
        command="\n".join(leak.commands.values()) if leak.new else "",
    )


def _short(path: Path) -> Path:
    return path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path


def _say(console: Console, text: str, indent: int = 0, style: str = "") -> None:
    """Wrap at spaces only, so that a link or a cell's id can be copied whole."""
    wrapper = textwrap.TextWrapper(
        console.width, " " * indent, " " * indent, break_long_words=False, break_on_hyphens=False
    )
    for paragraph in filter(None, printable(text).splitlines()):
        console.print(wrapper.fill(paragraph), style=style, soft_wrap=True)


def _show_notes(
    console: Console, title: str, notes: Sequence[Note], most: int = _MAX_NOTES
) -> None:
    if not notes:
        return
    if title:
        console.print()
        _say(console, title, style="bold")
    for note in notes[:most]:
        _say(console, note.where, 2)
        _say(console, note.text, 4 if note.where else 2)
        for line in printable(note.log).strip().splitlines()[-_LOG_LINES:]:
            console.print(f"    | {line}", style="dim", soft_wrap=True)
        for line in note.command.splitlines():
            console.print(f"    $ {line}", soft_wrap=True)
    if len(notes) > most:
        _say(console, f"and {len(notes) - most:,} more: see index.html", 2)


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
    word, details = entry.word, caption(entry, column)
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
