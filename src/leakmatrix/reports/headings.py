"""What stands over a table's columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from leakmatrix import __version__
from leakmatrix.model.axes import AXES
from leakmatrix.reports.dimensions import Dimension, Point, in_order, spell
from leakmatrix.results import seen
from leakmatrix.results.store import CellResult
from leakmatrix.results.table import Column
from leakmatrix.text import one_line

Heading = Mapping[Dimension, str]  # from the top down; "" where it has nothing to say

SOURCE, PASS, _CELL = Dimension("source"), Dimension("run"), Dimension("cell")


def sources(result: CellResult) -> list[str]:
    """The marks of a result that this run, or this release, did not measure."""
    return ["recorded"] * result.recorded + [f"by {result.release}"] * (
        result.release != __version__
    )


def common_sources(results: Iterable[CellResult]) -> list[str]:
    first, *others = [sources(result) for result in results] or [[]]
    return [mark for mark in first if all(mark in other for other in others)]


def headings(
    coarse: Mapping[Column, Point], exact: Mapping[Column, Point]
) -> dict[Column, Heading]:
    """What the matrix says of each column, the hardware, and whatever else tells columns apart."""
    columns, both = list(coarse), (coarse.values(), exact.values())
    levels: dict[Dimension, list[str]] = {}
    for level in in_order(exact.values()):
        rough, fine = ([spell(level, p.get(level, "")) for p in ps] for ps in both)
        of_cell = {(c.axes.id, value) for c, value in zip(columns, fine, strict=True) if value}
        if level.name not in seen.ORDINARY or len(of_cell) > len(dict(of_cell)):
            levels[level] = fine
        elif len(set(rough) - {""}) > 1:
            levels[level] = rough
    places = list(zip(*levels.values(), strict=True)) or [()] * len(columns)
    levels[SOURCE] = [", ".join(common_sources(column.results)) for column in columns]
    levels[PASS] = ["quick" * column.quick for column in columns]
    paths = list(zip(*levels.values(), strict=True))
    times = Counter(paths)
    levels[_CELL] = [
        column.mark or column.axes.id if times[path] > 1 or not any(place) else ""
        for column, path, place in zip(columns, paths, places, strict=True)
    ]
    return {
        column: {level: texts[index] for level, texts in levels.items()}
        for index, column in enumerate(columns)
    }


def as_lines(heading: Heading) -> list[str]:
    """One column's heading as lines that need no label."""
    return [
        f"({text})" if level in (SOURCE, PASS) else one_line(level.prefix * level.ordered + text)
        for level, text in heading.items()
        if text
    ]


def as_rows(side_by_side: Sequence[Heading]) -> dict[str, list[str]]:
    """Several headings as rows, by their labels. The versions of all ICDs share one."""
    rows: defaultdict[str, list[str]] = defaultdict(lambda: [""] * len(side_by_side))
    for level in side_by_side[0]:
        label, prefix = level.name, ""
        if level.axis and level.form == "pinned":
            label = f"{AXES[level.axis].label} version" if level.ordered else "back end"
            prefix = level.prefix
        for index, heading in enumerate(side_by_side):
            if text := heading[level]:
                rows[label][index] = one_line(prefix + text)
    return dict(rows)


def as_spans(side_by_side: Sequence[Heading]) -> dict[str, list[tuple[str, int]]]:
    """The rows with equal neighbours joined: each text, and how many columns it spans."""
    rows = as_rows(side_by_side)
    paths = list(zip(*rows.values(), strict=True))
    spans = {}
    for depth, (label, texts) in enumerate(rows.items()):
        # A row is joined within the spans above it, unless it has only one thing to say.
        start = depth if len(set(texts) - {""}) == 1 else 0
        keys = (path[start : depth + 1] if path[depth] else ("",) for path in paths)
        spans[label] = [(key[-1], len(list(same))) for key, same in groupby(keys)]
    return spans
