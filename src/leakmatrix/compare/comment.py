"""comment.md: a comparison as a pull request's comment and a job's summary."""

from collections.abc import Iterator, Sequence

from leakmatrix.compare.comparison import ComparedScenario
from leakmatrix.compare.difference import RED
from leakmatrix.compare.summary import SECTIONS, Section, Summary, in_words
from leakmatrix.model.units import count
from leakmatrix.reports.markdown import escape
from leakmatrix.text import fenced, listed, printable

FILE = "comment.md"
MAX_CHARACTERS = 60_000  # GitHub refuses a comment above 65,536
_MAX_ROWS = 30  # of one table
_MAX_COLUMNS = 4
_CUT = "This is too long for a comment, and the report has all of it."


def render(summary: Summary) -> str:
    blocks = [f"## {_text(summary.headline)}", _text(" ".join(summary.remarks))]
    blocks += [block for section in SECTIONS for block in _section(summary, section)]
    while sum(len(block) + 2 for block in blocks) > MAX_CHARACTERS:
        blocks[-2:] = [_CUT]
    return "\n\n".join(blocks) + "\n"


def _section(summary: Summary, section: Section) -> Iterator[str]:
    if not (groups := summary.groups(section)):
        return
    shown, rest = groups[:_MAX_ROWS], sum(map(len, groups[_MAX_ROWS:]))
    blocks = [section.note] if section.note else []
    blocks += _tables(summary, section, shown)
    blocks += [f"And {rest:,} more, which the report lists."] if rest else []
    if section.folded:
        yield _folded(f"{section.title} ({count(sum(map(len, groups)), 'scenario')})", blocks)
        return
    yield from (f"### {section.title}", *blocks)
    if section.kinds == RED:
        for name, *_ in shown:
            if cause := summary.cause(name):
                yield f"The cause in {_text(name)}:\n\n{_code(cause, 'text')}"
        code = [_code(summary.commands(names[0])) for names in shown]
        yield "To investigate " + ("the first:" if code[1:] else "it:")
        yield code[0]
        yield from [_folded("The same for the others", code[1:])] if code[1:] else []


def _tables(summary: Summary, section: Section, groups: Sequence[list[str]]) -> Iterator[str]:
    cells = [
        cell
        for cell in summary.cells
        if len(summary.cells) <= _MAX_COLUMNS or any(map(section.holds, cell.rows.values()))
    ]
    for start in range(0, len(cells), _MAX_COLUMNS):
        part = cells[start : start + _MAX_COLUMNS]
        lines = [["scenario", *(_text(summary.label(c)) for c in part)], ["---"] * (len(part) + 1)]
        lines += (
            [_text(listed(names, _MAX_ROWS)), *(_entry(c.rows.get(names[0])) for c in part)]
            for names in groups
        )
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _entry(row: ComparedScenario | None) -> str:
    if row is None:
        return ""
    look, *details = map(_text, in_words(row))
    return "<br>".join([f"**{look}**" if row.kinds & set(RED) else look, *details])


def _folded(title: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"])


def _code(lines: Sequence[str], language: str = "sh") -> str:
    return fenced(printable("\n".join(lines)), language)


def _text(text: str) -> str:
    """In a comment `@name` would notify someone, which a word joiner after the sign prevents."""
    return escape(text).replace("@", "@&#8288;")
