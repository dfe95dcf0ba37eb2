"""index.html: one static file, which JavaScript only adds to."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from leakmatrix import __version__
from leakmatrix.model.axes import AXES
from leakmatrix.reports import notes, page_data, severity
from leakmatrix.reports.captions import caption, caveats, coarsest_reach, peak
from leakmatrix.reports.dimensions import GRID_AXIS
from leakmatrix.reports.grid import Roll, Row, split
from leakmatrix.reports.headings import Heading, as_lines, as_spans
from leakmatrix.reports.overview import Square, overview
from leakmatrix.reports.page_data import ROOMS
from leakmatrix.reports.report import Report
from leakmatrix.results.status import LOOKS, Status
from leakmatrix.results.table import Column, Entry
from leakmatrix.text import printable, short_commit, web_link

_Content = tuple[str, Markup, Mapping[str, object]]  # a square's classes, text and attributes

_MAX_COLUMNS = 14  # so many fit beside the legend at 1400 px; a wider table is cut into several
_SCRIPTS = ("dom", "chart", "detail", "scenario", "runs", "peaks", "filter", "keys", "main")


def render(report: Report) -> str:
    assets = files(__package__) / "assets"
    jinja = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (assets / name).read_text("utf-8")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    jinja.filters |= {
        "printable": printable,
        "short_commit": short_commit,
        "breakable": _breakable,
        "web_link": web_link,
        "script": page_data.as_script,
        "spans": as_spans,
        "names": _names,
        "extract": lambda key, mapping: mapping[key],
    }
    columns = [column for grid in report.grids for column in grid.columns]
    number = {column: index for index, column in enumerate(columns)}
    jinja.globals |= {
        "looks": LOOKS,
        "address": _address,
        "number": number,
        "split": lambda columns: split(columns, _MAX_COLUMNS),
        "max_columns": _MAX_COLUMNS,
        "cells": _cells,
        "square": _square,
        "need": _need,
        "rooms": ROOMS,
    }
    return jinja.get_template("page.html").render(
        report=report,
        table=report.table,
        notes=notes,
        levels=severity.LEVELS,
        axes=AXES,
        overview=overview(report.grids),
        peaks=overview(report.grids, peaks=True),
        data=page_data.everything(report, number),
        scripts=_SCRIPTS,
        asset=lambda name: Markup((assets / name).read_text("utf-8")),
        version=__version__,
    )


def _address(library: str, **values: str) -> str:
    """A link within the page. Without JavaScript it leads to the library's section."""
    query = urlencode({GRID_AXIS: library, **values}, safe="@", errors="replace")
    return f"?{query}#library-{quote(printable(library), safe='')}"


def _breakable(name: str) -> Markup:
    return Markup("<wbr>").join(re.split(r"(?<=_)|(?<=::)", printable(name)))


def _names(headings: Sequence[Heading]) -> list[str]:
    """Each column in one line, for a narrow screen: only what tells it from the others."""
    telling = [level for level in headings[0] if len({h[level] for h in headings} - {""}) > 1]
    kept = ({level: heading[level] for level in telling or heading} for heading in headings)
    return [" · ".join(as_lines(heading)) for heading in kept]


def _cells(row: Row | Roll, columns: Sequence[Column]) -> Markup:
    """A row's cells. Tens of thousands are written, which a template does too slowly."""
    cells = []
    for column in columns:
        if isinstance(row, Roll):
            status = next(iter(row.counts(column)), None)
            word, *rest = row.caption(column) or [""]
            cells.append(_cell(status, LOOKS[status][0], word, *rest) if status else "<td></td>")
        elif (entry := row.entry(column)) is None:
            cells.append("<td></td>")
        elif entry.is_control:
            kind = "helps" if entry.effect == "stops it" else "control"
            cells.append(_cell(kind, "", entry.word))
        else:
            outcome = entry.outcome
            weak = outcome.quick or outcome.model or outcome.unseen or outcome.blind
            cells.append(_cell(*_verdict(entry.status, entry, bool(weak)), *caption(entry, column)))
    return Markup("".join(cells))


def _verdict(status: Status, entry: Entry | None, weak: bool) -> tuple[str, str, str]:
    """A cell's classes, what stays of it on a narrow screen, and the rest of its first line."""
    sign, word = LOOKS[status]
    worst = severity.severity(entry) if entry and status in ("leak", "known") else None
    if worst and worst.room:
        number, unit = worst.until(short=True)
        first = f"{sign} {number}" if status == "leak" else number
        return f"{status} level-{worst.level}", first, f"{unit}<i>, {word}</i>"
    return status + " partial" * (weak and status == "clean"), sign, word


def _cell(kind: str, sign: str, word: str, *details: str) -> str:
    return f'<td class="{kind}">{_lines(sign, word, details)}</td>'


def _lines(sign: str, word: str, details: Sequence[str]) -> str:
    """HTML, of which only the details may hold users' text."""
    below = "".join([f" <small>{escape(each, False)}</small>" for each in details if each])
    return f"{sign} <span>{word}</span>{below}"


def _square(square: Square) -> _Content:
    """The gravest result, the worst leak or the reach, and the marks."""
    (status, number), *_ = (counts := square.counts or {"not-run": 1}).items()
    own = [entry for entry in square.entries if entry.status == status]
    leaks = counts.get("leak", 0) + counts.get("known", 0)
    worst = square.worst(own) or square.worst(square.entries)
    marks = square.marks([worst] if worst else own)
    marks += (untried := square.grid.untried(square.columns) if status == "clean" else [])
    kind, sign, word = _verdict(status, worst, bool(caveats(own) or untried))
    found = worst and severity.severity(worst)
    size = found.size if found else coarsest_reach(own)
    if status not in ("leak", "known", "not-run"):
        word = notes.tally(status, number)
    marks = [f"{leaks} leaks"] * (leaks > 1) + marks
    return kind, Markup(_lines(sign, word, [size, ", ".join(marks)])), {}


def _need(square: Square) -> _Content:
    """Its highest peaks. They say that it fits only if all was measured, and is clean."""
    found = square.peaks()
    quoted = [entry for entry, _ in found.values()]
    sizes = {f"data-{ROOMS[room]}": e.outcome.peaks[meter] for room, (e, meter) in found.items()}
    marks = square.marks(quoted) + ["not all measured"] * square.lacks_peaks
    verdicts = {entry.verdict for entry in square.entries}
    doubt = next((each for each in ("error", "leak", "inconclusive") if each in verdicts), "")
    sampled = any(meter in entry.outcome.sampled for entry, meter in found.values())
    unsure = sampled or square.lacks_peaks or bool(caveats(square.entries))
    lines = [f"{peak(*found[room])} {name}" for room, name in ROOMS.items() if room in found]
    text = _lines("<b></b>", "", [*lines, ", ".join(filter(None, [doubt, *marks]))])
    kind = "need error" if doubt == "error" else "need"
    return kind, Markup(text), sizes | {"data-doubt": doubt or "unsure" * unsure or None}
