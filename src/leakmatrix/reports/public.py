"""Whether each public report reproduced, where, and what stops it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leakmatrix.model.units import count
from leakmatrix.reports.captions import aside, caveats
from leakmatrix.reports.dimensions import back_end
from leakmatrix.reports.grid import Grid, Row
from leakmatrix.reports.leak import Leak, cell_ids
from leakmatrix.results.table import Column, Entry
from leakmatrix.text import listed, one_line


@dataclass(frozen=True, kw_only=True)
class Public:
    """A public report, and what became of its scenarios."""

    name: str
    link: str | None
    title: str
    status: str
    word: str
    library: str
    scenario: str
    text: str


def public_reports(grids: Sequence[Grid], leaks: Sequence[Leak]) -> list[Public]:
    """Those that a scenario or a title names come first: a bare link may be only a fix's."""
    rows: defaultdict[str, dict[tuple[Grid, Row], None]] = defaultdict(dict)
    titles: dict[str, str] = {}
    links, named = set(), set()
    for grid in grids:
        for row in (row for row in grid.rows if row.control_of is None):
            for entry in grid.entries(row).values():
                title = entry.known.report if entry.known else ""
                if key := entry.link or title:
                    rows[key][grid, row] = None
                    titles[key] = title or titles.get(key, "")
                    links.add(entry.link)
                    named |= {key} if title or entry.outcome.link == key else set()
    by_row = {(leak.grid, leak.row): leak for leak in leaks}
    return [
        _public(key if key in links else None, titles[key], list(rows[key]), by_row)
        for key in sorted(rows, key=lambda key: key not in named)
    ]


def _public(
    link: str | None,
    title: str,
    rows: Sequence[tuple[Grid, Row]],
    leaks: dict[tuple[Grid, Row], Leak],
) -> Public:
    def having(verdict: str) -> Iterator[tuple[Column, Entry]]:
        pairs = (pair for grid, row in rows for pair in grid.entries(row).items())
        return (pair for pair in pairs if pair[1].verdict == verdict)

    leaking, clean = dict(having("leak")), list(having("clean"))
    grid, row = rows[0]
    if own := [leaks[key] for key in rows if key in leaks]:
        leak = min(
            own, key=lambda e: (e.rank[0], not e.remedy(e.graver).startswith("Stopped"), e.rank)
        )
        grid, row, status, word = leak.grid, leak.row, "known", "reproduced"
        status += f" level-{leak.severity.level}" if leak.severity else ""
        measured = cell_ids(leaking | dict(clean))
        cells = f"{len(cell_ids(leaking)):,} of {count(len(measured), 'cell')}"
        where = ", ".join(filter(None, (leak.place, leak.severity and leak.severity.told)))
        quick = " (quick)" * leak.worst.outcome.quick
        text = f"Leaks in {cells}. {where and f'Worst: {where}{quick}.'} {leak.remedy(leak.graver)}"
    elif clean:
        status, word = "partial", "not reproduced"
        ends = listed(list(dict.fromkeys(filter(None, map(back_end, dict(clean))))))
        marks = [mark for mark in caveats(entry for _, entry in clean) if mark != "model"]
        cells = count(len(cell_ids(dict(clean))), "cell")
        text = f"Clean in {cells}{ends and f', on {ends}'}{aside(marks)}."
    else:
        status, word, text = "not-run", "not measured", "No cell gave a verdict on it."
    if all(each.model for each in [leak.row for leak in own] or [each for _, each in rows]):
        word, text = f"{word} by a model", f"{text} The library itself did not run."
    return Public(
        name=one_line(_short(link) if link else title, 80),
        link=link,
        title=one_line(title if link else "", 80),
        status=status,
        word=word,
        library=grid.title,
        scenario=row.scenario,
        text=one_line(text),
    )


def _short(link: str) -> str:
    """`numpy #30862` or `pocl fab7527`, as on any forge, or else the address."""
    if found := re.search(r"([^/]+)(?:/-)?/(?:issues|pull|merge_requests)/(\d+)", link):
        return f"{found[1]} #{found[2]}"
    found = re.search(r"([^/]+)(?:/-)?/commit/(\w{7})", link)
    return f"{found[1]} {found[2]}" if found else link.partition("://")[2] or link
