"""index.html: one static file, which JavaScript only adds to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from leakmatrix import __version__
from leakmatrix.model.axes import AXES
from leakmatrix.model.meters import METERS
from leakmatrix.reports import page_data
from leakmatrix.reports.dimensions import GRID_AXIS, Dimension, spell
from leakmatrix.reports.grid import Grid, Roll, Row, caption, split
from leakmatrix.reports.headings import as_spans
from leakmatrix.reports.notes import FAILED_CONTROLS, GRAVE, headline, provenance, tallies, tally
from leakmatrix.reports.overview import overview
from leakmatrix.reports.report import Report
from leakmatrix.results.status import LOOKS
from leakmatrix.results.table import Column, natural
from leakmatrix.text import printable, short_commit, web_link

# A wider grid is cut into tables of this many columns, and a browser lays out only those in view.
_MAX_COLUMNS = 14
_SCRIPTS = ("dom", "chart", "detail", "leak", "runs", "picker", "filter", "keys", "main")


@dataclass(frozen=True)
class _Part:
    """One HTML table."""

    columns: Sequence[Column]
    rows: Sequence[Row]
    rolls: Sequence[Roll]
    header: dict[str, list[tuple[str, int]]]  # by level, each group's text and width


def render(report: Report) -> str:
    assets = files(__package__) / "assets"
    jinja = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    jinja.filters |= {
        "printable": printable,
        "short_commit": short_commit,
        "breakable": _breakable,
        "web_link": web_link,
        "script": page_data.as_script,
    }
    placed = [(grid, column) for grid in report.grids for column in grid.columns]
    number = {column: index for index, (_, column) in enumerate(placed)}
    summaries = [page_data.summary(grid, column) for grid, column in placed]
    grids = {grid.title: grid for grid in report.grids if not grid.foreign}
    scripts = ((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return jinja.from_string((assets / "page.html").read_text("utf-8")).render(
        report=report,
        table=report.table,
        headline=headline(report.table),
        provenance=provenance(report.table),
        overview=overview(report.grids),
        looks=LOOKS,
        grave=GRAVE,
        failed_controls=FAILED_CONTROLS,
        axes=AXES,
        grid_axis=GRID_AXIS,
        tally=tally,
        tallies=tallies,
        parts=_parts,
        cells=_cells,
        address=_address,
        spell=lambda axis, value: spell(Dimension(axis, axis), value),
        number=number,
        words={
            "looks": LOOKS,
            "forms": {name: axis.form for name, axis in AXES.items()},
            "labels": {name: axis.label for name, axis in AXES.items()},
            "gridAxis": GRID_AXIS,
            "counts": [meter for meter, row in METERS.items() if row.unit == "count"],
        },
        summaries=summaries,
        choices={
            axis: sorted({s["values"].get(axis) for s in summaries if s["library"]}, key=natural)
            for axis in AXES
        },
        details=(page_data.detail(grid, column) for grid, column in placed),
        leak_details=(
            (leak, page_data.leak_detail(leak, grids[leak.library], number))
            for leak in report.leaks
        ),
        runs=page_data.runs(report),
        style=Markup((assets / "page.css").read_text("utf-8")),
        list_style=Markup((assets / "overview-list.css").read_text("utf-8")),
        script=Markup("\n".join(scripts)),
        version=__version__,
    )


def _address(values: dict[str, str]) -> str:
    """A link within the page. Without JavaScript it leads to the library's section."""
    library = quote(printable(values[GRID_AXIS]), safe="")
    return f"?{urlencode(values, safe='@', errors='replace')}#library-{library}"


def _breakable(name: str) -> Markup:
    return Markup("<wbr>").join(re.split(r"(?<=_)|(?<=::)", printable(name)))


def _parts(grid: Grid) -> Iterator[_Part]:
    for columns in split(grid.columns, _MAX_COLUMNS):
        header = as_spans([grid.headings[column] for column in columns])
        rows = grid.lines(columns)
        rolls = [row for row in rows if isinstance(row, Roll)]
        yield _Part(columns, [row for row in rows if isinstance(row, Row)], rolls, header)


def _cells(row: Row | Roll, columns: Sequence[Column]) -> Markup:
    """A row's cells. Tens of thousands are written, which a template does too slowly."""
    cells = []
    for column in columns:
        if isinstance(row, Roll):
            status = next(iter(row.counts(column)), None)
            word, *rest = row.caption(column) or [""]
            cells.append(_cell(status, word, tuple(rest)) if status else "<td></td>")
        elif (entry := row.entry(column)) is None:
            cells.append("<td></td>")
        elif entry.is_control:
            cells.append(
                _cell("helps" if entry.effect == "stops it" else "control", entry.word, ())
            )
        else:
            word, details = caption(entry, column)
            cells.append(_cell(entry.status, f"{LOOKS[entry.status][0]} {word}", details))
    return Markup("".join(cells))


@lru_cache(maxsize=1024)
def _cell(kind: str, word: str, details: tuple[str, ...]) -> Markup:
    below = Markup("").join(Markup(" <small>{}</small>").format(detail) for detail in details)
    return Markup('<td class="{}">{}{}</td>').format(kind, word, below)
