"""The page's first table: library versions against back ends."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from leakmatrix.model.axes import AXES
from leakmatrix.model.units import format_bytes
from leakmatrix.reports.dimensions import CARD, GRID_AXIS, Dimension, in_order, points, spell
from leakmatrix.reports.grid import Grid, caveats, coarsest_reach
from leakmatrix.reports.headings import PASS, SOURCE, Heading, as_spans
from leakmatrix.results import seen
from leakmatrix.results.merge import order_of
from leakmatrix.results.status import LOOKS, Status
from leakmatrix.results.table import Column, natural

BackEnd = tuple[tuple[str, str], ...]  # axes and their values

_AXES = [
    name
    for name, axis in AXES.items()
    if axis.form in ("pinned", "series") and axis.label not in seen.ORDINARY
]


@dataclass(frozen=True, kw_only=True)
class Square:
    """All the results of one version on one back end."""

    status: Status  # the gravest
    number: int  # of results that have it
    size: str  # the largest leak among them, or the coarsest reach
    marks: dict[str, bool]  # each that holds, and whether the heading says it too
    back_end: str  # for a screen too narrow for headings
    address: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Overview:
    header: dict[str, list[tuple[str, int]]]
    width: int
    libraries: list[tuple[Grid, dict[str, list[Square | None]]]]  # the squares by version


def overview(grids: Sequence[Grid]) -> Overview | None:
    grids = [grid for grid in grids if not grid.foreign]
    every = [column for grid in grids for column in grid.columns]
    if not every:
        return None
    ends: defaultdict[BackEnd, list[Column]] = defaultdict(list)
    for column in sorted(every, key=lambda column: order_of(column, _AXES)):
        ends[_back_end(column)].append(column)
    mixed = any(column.attempted and not column.recorded for column in every)
    headings = dict(zip(ends, _headings(list(ends.values()), mixed=mixed), strict=True))
    libraries = []
    for grid in grids:
        versions: defaultdict[str, defaultdict[BackEnd, list[Column]]]
        versions = defaultdict(lambda: defaultdict(list))
        for column in grid.columns:
            versions[_version(grid, column)][_back_end(column)].append(column)
        rows = {
            version: [
                _square(grid, end, found[end], heading, mixed=mixed) if end in found else None
                for end, heading in headings.items()
            ]
            for version, found in versions.items()
        }
        libraries.append((grid, rows))
    return Overview(header=as_spans(list(headings.values())), width=len(ends), libraries=libraries)


def _back_end(column: Column) -> BackEnd:
    return tuple((name, value) for name in _AXES if (value := getattr(column.axes, name)))


def _version(grid: Grid, column: Column) -> str:
    named = {name for name, value in column.axes.values().items() if value and name not in _AXES}
    return ", ".join(
        level.prefix * level.ordered + text
        for level, text in grid.headings[column].items()
        if text and level.axis in named
    )


def _headings(ends: list[list[Column]], *, mixed: bool) -> list[Heading]:
    """A back end that the matrix leaves unpinned is headed by every version that it became."""
    every = [column for columns in ends for column in columns]
    placed = dict(zip(every, points(every), strict=True))
    levels = [d for d in in_order(list(placed.values())) if d.axis in _AXES or d == CARD]
    headings: list[Heading] = []
    for columns in ends:
        values = {d: {spell(d, placed[c][d]) for c in columns if d in placed[c]} for d in levels}
        ran = _attempted(columns)
        headings.append(
            {level: ", ".join(sorted(texts, key=natural)) for level, texts in values.items()}
            | {SOURCE: "recorded" * (mixed and all(column.recorded for column in ran))}
            | {PASS: "quick" * all(column.quick for column in ran)}
        )
    return headings


def _attempted(columns: list[Column]) -> list[Column]:
    """That no machine ran a cell today says nothing beside what was recorded for it."""
    return [column for column in columns if column.attempted] or columns


def _square(
    grid: Grid, end: BackEnd, columns: list[Column], heading: Heading, *, mixed: bool
) -> Square:
    ran = _attempted(columns)
    counts: Counter[Status] = sum((Counter(column.counts) for column in ran), Counter())
    status: Status = next((status for status in LOOKS if counts[status]), "not-run")
    own = [e for c in ran for e in c.entries.values() if e.status == status and not e.is_control]
    sizes = [f.per_step for entry in own for f in entry.chief_findings if f.unit == "bytes"]
    marks = {
        "recorded": mixed and all(column.recorded for column in ran),
        "quick": any(entry.outcome.quick for entry in own),
        **dict.fromkeys(caveats(own), True),
    }
    return Square(
        status=status,
        number=counts[status],
        size=format_bytes(max(sizes)) if sizes else coarsest_reach(own).rpartition(" ")[0],
        marks={mark: mark in heading.values() for mark, holds in marks.items() if holds},
        back_end=_name(end),
        address={GRID_AXIS: grid.title, **dict(end)},
    )


def _name(end: BackEnd) -> str:
    return ", ".join(
        f"{AXES[axis].label} {value}"
        if AXES[axis].form == "series"
        else spell(Dimension(axis, axis), value)
        for axis, value in end
    )
