"""summary.md: the report for a GitHub step summary, or a README."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from leakmatrix.reports.answer import Advice
from leakmatrix.reports.captions import caption
from leakmatrix.reports.grid import Grid, Roll, Row, split
from leakmatrix.reports.leak import Leak
from leakmatrix.reports.notes import Note, headline, provenance, tallies
from leakmatrix.reports.public import Public
from leakmatrix.reports.report import Report
from leakmatrix.results.status import FAILING, LOOKS
from leakmatrix.results.table import Column
from leakmatrix.text import one_line, web_link

MAX_BYTES = 900_000  # GitHub drops a step summary above 1 MiB
_MAX_COLUMNS = 9  # of one table
_MAX_ITEMS = 50  # of one list
_MAX_ADVICE = 8
_MAX_CELLS = 120  # of one library, beyond which the page is the place to read its table
_TOO_LARGE = "This is too large for a summary, and index.html has all of it."
# An underscore within a word is no markup, and scenarios' names are full of them.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )"
)


def render(report: Report) -> str:
    table = report.table
    counts = f"{tallies(table.counts)}." if table.counts else ""
    state = f"**{headline(table)}.** " * (headline(table) != report.conclusion)
    said = escape(" ".join([counts, *provenance(table)]))
    blocks = [f"## {escape(report.conclusion)}", state + said]
    blocks += _list("", map(_advice, report.choices[:_MAX_ADVICE]))
    blocks += _list("Since the last run", (escape(c.sentence) for c in report.changes))
    new = [leak for leak in report.leaks if leak.new]
    blocks += _list("New leaks", (f"{escape(leak.grid.title)}: {_leak(leak)}" for leak in new))
    blocks += _list("Public reports", map(_public, report.public))
    shown = (grid for grid in report.grids if grid.attempted and not grid.foreign)
    for section, grids in groupby(shown, key=lambda grid: grid.section):
        blocks += [f"### {escape(section)}"] if section else []
        for grid in grids:
            tables = _tables(grid) if len(grid.attempted) <= _MAX_CELLS else [_TOO_LARGE]
            blocks += [f"{'####' if section else '###'} {escape(grid.title)}", *tables]
            known = (k for k in report.leaks if k.grid is grid and not k.new)
            blocks += _list("", map(_leak, known))
    files = (f"{escape(c.name)}: {tallies(c.counts)}" for c in table.columns if c.foreign)
    blocks += _list("Test files", files)
    for title, notes in report.notes.items():
        blocks += _list(title, map(_note, notes))
    return _within_limit(blocks)


def escape(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", one_line(text, 5000))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _within_limit(blocks: list[str]) -> str:
    """In a summary that is too long the tables go first, then the end."""
    if len("\n\n".join(blocks).encode()) > MAX_BYTES:
        blocks = [block for block in blocks if not block.startswith("|")]
        blocks.insert(2, _TOO_LARGE)
    whole = "\n\n".join(blocks).encode() + b"\n"
    return whole[: whole.rindex(b"\n", 0, MAX_BYTES) + 1].decode()


def _list(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    if len(lines) > _MAX_ITEMS:
        lines[_MAX_ITEMS:] = [f"- and {len(lines) - _MAX_ITEMS:,} more"]
    return [*([f"### {title}"] if title else []), "\n".join(lines)] if lines else []


def _advice(advice: Advice) -> str:
    return f"**{escape(advice.title)}.** {escape(f'{advice.scenario} {advice.text}')}"


def _public(report: Public) -> str:
    name, url = escape(report.name), web_link(report.link)
    return f"{f'[{name}]({url})' if url else name}: **{report.word}.** {escape(report.text)}"


def _leak(leak: Leak) -> str:
    links = [f"[Report]({url})" if (url := web_link(link)) else escape(link) for link in leak.links]
    said = escape(f"{leak.blame} {leak.rate} {leak.remedy()}")
    line = " ".join([f"**{escape(leak.row.scenario)}**{leak.marks}: {said}", *links])
    return line + code(leak.commands.values() if leak.new else ())


def _note(note: Note) -> str:
    line = escape(f"{note.where}: {note.text}" if note.where else note.text)
    return line + code(filter(None, [note.command]))


def code(commands: Iterable[str]) -> str:
    """Commands as a block under a list's item. It is indented, so no text can end it."""
    lines = "".join(f"\n      {one_line(command, 5000)}" for command in commands)
    return lines and f"\n{lines}\n"


def _tables(grid: Grid) -> Iterator[str]:
    """The cells that ran or should have; the notes name the rest."""
    for part in split(grid.attempted, _MAX_COLUMNS):
        lines = [
            ["scenario", *("<br>".join(map(escape, grid.header(c))) for c in part)],
            ["---"] * (len(part) + 1),
        ]
        lines += ([_name(row), *(_cell(row, c) for c in part)] for row in grid.lines(part))
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _name(row: Row | Roll) -> str:
    if isinstance(row, Roll):
        return escape(row.label)
    if row.control_of is not None:
        return f"&emsp;↳ {escape(row.label)}"
    return escape(row.label) + " (model)" * row.model


def _cell(row: Row | Roll, column: Column) -> str:
    if isinstance(row, Roll):
        return "<br>".join(map(escape, row.caption(column)))
    entry = row.entry(column)
    if entry is None:
        return ""
    word, details = entry.word, caption(entry, column)
    if entry.is_control:
        return f"*{word}*"
    word = f"**{word}**" if entry.status in FAILING else word
    return "<br>".join([f"{LOOKS[entry.status][0]} {word}", *map(escape, details)])
