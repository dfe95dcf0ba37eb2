"""One scenario in a matrix's other cells, and the nearest of them in which it does not leak."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from leakmatrix.matrix.cells import Cell
from leakmatrix.model.axes import AXES, Axes
from leakmatrix.model.records import Outcome
from leakmatrix.results.status import control_effect
from leakmatrix.results.store import SUFFIX
from leakmatrix.text import listed

Measured = dict[Axes, dict[str, Outcome]]  # by cell and scenario


def measured_in(folder: Path) -> Measured:
    """The newest measurement of each scenario in each cell."""
    from leakmatrix.results import inputs  # slow to import

    found, _ = inputs.read([*folder.rglob(f"*{SUFFIX}")])
    measured: Measured = {}
    for result in sorted((result for result, _ in found), key=lambda result: result.date):
        add(measured, result.cell, result.outcomes)
    return measured


def add(measured: Measured, axes: Axes, outcomes: Iterable[Outcome]) -> None:
    judged = (o for o in outcomes if o.verdict in ("clean", "leak", "inconclusive"))
    measured.setdefault(axes, {}).update((o.scenario, o) for o in judged if o.control_of is None)


def nearest_clean(
    leaking: Axes,
    leak: Outcome,
    others: Sequence[Cell],
    measured: Measured,
    judge: Callable[[Cell], Sequence[Outcome]],
    most: int,
) -> str:
    """Judge up to `most` cells that are nearer than any known to be clean. The answer in words."""

    def changes(axes: Axes) -> list[str]:
        new, old = axes.values(), leaking.values()
        return [
            f"{axis.label} {_shown(new[name])} in place of {_shown(old[name])}"
            for name, axis in AXES.items()
            if new[name] != old[name]
        ]

    def outcome(axes: Axes) -> Outcome:
        return measured.get(axes, {}).get(leak.scenario) or Outcome(leak.scenario, "not-run")

    cells = {cell.axes: cell for cell in others}
    family = [a for a in {**cells, **measured} if a.library == leaking.library and changes(a)]
    # At one distance, those that have been measured come first.
    family.sort(key=lambda a: (len(changes(a)), outcome(a).verdict == "not-run", a.id))
    for axes in family:
        if outcome(axes).verdict == "not-run" and axes in cells and most:
            add(measured, axes, judge(cells[axes]))
            most -= 1
        if control_effect(outcome(axes), leak) == "stops it":
            return f"The same loop is clean with {', '.join(changes(axes))}."
    parts = []
    for words, leaks in (("It also leaks with", True), ("There is no verdict for", False)):
        found = [a for a in family if a in cells and bool(outcome(a).findings) == leaks]
        names = ["/".join(c.partition(" in place of ")[0] for c in changes(a)) for a in found]
        parts += [f"{words} {listed(names, 8)}."] * bool(names)
    return " ".join(parts)


def _shown(value: str | None) -> str:
    """The matrix may spell a version as a path or a URL."""
    if value and "/" in value:
        _, at, ref = value.rpartition("/")[2].partition("@")
        return f"git {ref}" if at and "git+" in value else "a source build"
    return value or "none"
