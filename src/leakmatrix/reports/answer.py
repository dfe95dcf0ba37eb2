"""What a reader comes for: the answer in one line, and what to avoid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from leakmatrix.model.growth import peak_changes, peaks_of
from leakmatrix.model.peaks import format_change
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_bytes
from leakmatrix.reports.captions import aside, caveats
from leakmatrix.reports.dimensions import spell
from leakmatrix.reports.grid import Grid, Row
from leakmatrix.reports.leak import Leak, cell_ids
from leakmatrix.reports.notes import headline
from leakmatrix.reports.severity import JUMP
from leakmatrix.results.table import Column, Table
from leakmatrix.text import listed, one_line

_RISE = 0.25  # of a peak from one version to the next; the graphs show smaller ones too


@dataclass(frozen=True, kw_only=True)
class Advice:
    title: str
    library: str
    scenario: str  # the text goes on from its name
    text: str
    remedy: str = ""
    leak: Leak | None = None
    peak: str = ""
    also: list[Leak] = field(default_factory=list)  # lesser leaks, which the same choice avoids


def watched(table: Table) -> Outcome | None:
    """The result, if the table is of one program outside any matrix."""
    if len(table.entries) != 1:
        return None
    [(column, entry)] = table.entries
    return None if column.foreign or column.axes.library or entry.result.matrix else entry.outcome


def conclusion(table: Table, leaks: Sequence[Leak], found: Sequence[Advice]) -> str:
    """All of it in one line. Models and libraries that stand apart count only if alone."""
    leaks = [each for each in leaks if not (each.grid.section or each.row.model)] or leaks
    if not leaks:
        cells = sum("clean" in column.counts for column in table.columns)
        if table.exit_code or not cells:
            return headline(table)
        marks = caveats(entry for _, entry in table.entries)
        gaps = table.counts.keys() & {"not-run", "known-inconclusive"}
        marks += ["not all measured"] * bool(gaps)
        but = f", but {found[0].title}" if found else ""
        where = program.scenario if (program := watched(table)) else count(cells, "cell")
        return one_line(f"No leak found in {where}{aside(marks)}{but}")
    first = min(leaks, key=lambda leak: leak.steps)
    names = list(dict.fromkeys(map(_name, leaks)))
    subject = listed(names) if len(names) < 3 else f"{len(names)} libraries"
    said = f"{subject} leak{'s' * (len(names) == 1)}"
    if (worst := first.severity) is None:
        return one_line(said)
    if watched(table) or not worst.fills:
        return one_line(f"{said} {'up to ' * (len(leaks) > 1)}{worst.told}{first.marks}")
    return one_line(f"{said}; the worst case {worst.fills}{first.marks}")


def _name(leak: Leak) -> str:
    return leak.worst.result.cell.library or leak.row.scenario


def advice(grids: Sequence[Grid], leaks: Sequence[Leak]) -> list[Advice]:
    """New leaks first, then by severity, with the peaks that rose before the slight leaks."""
    found: list[Advice] = []
    for leak in sorted(leaks, key=lambda leak: leak.rank):
        wider = next((each for each in found if each.leak and _takes_in(each.leak, leak)), None)
        if wider:
            wider.also.append(leak)
        else:
            found.append(_on_leak(leak, leaks))
    found += [rise for grid in grids for row in grid.rows if (rise := _on_peak(grid, row))]

    found.sort(key=lambda each: (_urgency(each), each.leak.steps if each.leak else 0))
    libraries = [(_urgency(each), each.library) for each in found]
    return sorted(found, key=lambda each: libraries.index((_urgency(each), each.library)))


def _urgency(advice: Advice) -> int:
    if not (leak := advice.leak):
        return 2
    slight = leak.row.model or not leak.severity or leak.severity.level < 2
    return 0 if leak.new else 4 if leak.grid.section else 3 if slight else 1


def _takes_in(wider: Leak, leak: Leak) -> bool:
    alike = wider.grid is leak.grid and not leak.new and bool(wider.place or not leak.place)
    return alike and cell_ids(leak.graver) <= cell_ids(wider.graver)


def _on_leak(leak: Leak, leaks: Sequence[Leak]) -> Advice:
    worst, better = leak.severity, leak.clean or leak.milder
    text = f"leaks {worst.told}{leak.marks}." if worst else f"leaks{leak.marks}."
    if better:
        rivals = [each for each in leaks if each.grid is leak.grid and each is not leak]
        text += f" {_instead(leak, better, rivals)}"
    if not leak.place:
        versions = {column.axes.version or "" for column in leak.leaking}
        name = f"{_name(leak)} {versions.pop() if len(versions) == 1 else ''}"
        title = f"{name} l{leak.where[1:-1]}"
    elif worst and worst.level and not leak.row.model:
        title = f"Avoid {leak.place}"
    else:
        title = f"A leak in {leak.place}"
    return Advice(
        title=one_line(title),
        library=leak.grid.title,
        scenario=leak.row.scenario,
        text=one_line(f"{text} {leak.new_in}", 1000),
        remedy=leak.remedy(leak.graver),
        leak=leak,
    )


def _instead(leak: Leak, better: Sequence[Column], rivals: Sequence[Leak]) -> str:
    """The better cell that differs least from the worst, unless another leak is as bad there."""
    grid, here = leak.grid, next(iter(leak.leaking))
    points, places = grid.points, {column: n for n, column in enumerate(grid.columns)}
    runs = defaultdict(list)
    for column in grid.columns:
        runs[column.axes.id].append(column)
    as_bad = {c.axes.id for each in rivals if each.steps < JUMP * leak.steps for c in each.graver}

    def distance(column: Column) -> tuple[int, int]:
        axes = {d.axis for d, _ in points[column].items() ^ points[here].items()} - {None}
        return len(axes) + (column.axes.id in as_bad), abs(places[column] - places[here])

    nearest = sorted(better, key=distance)[:10]
    near = min(nearest, key=lambda c: distance(c)[0] + bool(grid.untried(runs[c.axes.id])))
    # A driver or a card that the worst cell lacks only comes with the back end.
    differing = [(d, v) for d, v in points[near].items() if points[here].get(d) != v]
    own = [(d, v) for d, v in differing if d in points[here] or d.form == "pinned"]
    name = " with ".join(d.prefix + spell(d, value) for d, value in own) or near.name
    entry, cell = near.entries[leak.row.scenario], runs[near.axes.id]
    if not leak.clean:
        quick = " (quick)" * entry.outcome.quick
        return f"That is {leak.times(near)} as on {name}{quick}. No cell is known to be clean."
    others = sum(any(column in each.leaking for column in cell) for each in rivals)
    marks = caveats([entry]) + [count(others, "other leak")] * bool(others) + grid.untried(cell)
    return f"Nearest clean: {name}{aside(marks)}."


def _on_peak(grid: Grid, row: Row) -> Advice | None:
    """The largest rise of a scenario's peak from one version to the next."""
    entries = {c: e.outcome for c, e in grid.entries(row).items() if peaks_of(e.outcome)}
    if row.control_of or not entries:
        return None
    totals = {column: sum(outcome.peaks.values()) or 1 for column, outcome in entries.items()}
    lines = ((d, [p for p in line if p[1] in entries]) for d, _, line in grid.series if d.ordered)
    pairs = [
        (totals[now] / totals[was], dimension, line, place)
        for dimension, line in lines
        for place, ((_, was), (_, now)) in enumerate(pairwise(line))
    ]
    for _, dimension, line, place in sorted(pairs, key=lambda pair: -pair[0])[:3]:
        (before, was), (version, now), *later = line[place:]
        changes = peak_changes([entries[now]], [entries[was]], _RISE)
        rises = (c for c in changes if (c.kind, c.order) == ("peak", "above"))
        if rise := max(rises, key=lambda each: each.after - each.before, default=None):
            sizes = {v: entries[c].peaks.get(rise.meter, math.inf) for v, c in later}
            lower = (v for v in sizes if sizes[v] * (1 + _RISE) < rise.after)
            again = next((f" It is lower again on {each}." for each in lower), "")
            on = f"{dimension.word} {dimension.prefix}"
            quick = " (quick)" * (entries[now].quick or entries[was].quick)
            return Advice(
                title=one_line(f"{grid.title} needs more memory {on}{version} than {on}{before}"),
                library=grid.title,
                scenario=row.scenario,
                text=one_line(f"needs more: {format_change(rise)}{quick}.{again}"),
                peak=format_bytes(rise.after),
            )
    return None
