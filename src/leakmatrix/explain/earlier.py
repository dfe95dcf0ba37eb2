"""What earlier runs of a matrix say of one scenario."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from leakmatrix.model.axes import AXES, Axes
from leakmatrix.model.records import Outcome
from leakmatrix.results import inputs
from leakmatrix.results.status import control_effect
from leakmatrix.results.store import SUFFIX

Seen = dict[Axes, dict[str, Outcome]]  # by cell and scenario


def stored(folders: Sequence[Path]) -> Seen:
    """The newest measurement of each scenario in each cell."""
    runs, _ = inputs.read([file for folder in folders for file in folder.rglob(f"*{SUFFIX}")])
    seen: Seen = {}
    for result in sorted((run.result for run in runs), key=lambda result: result.date):
        add(seen, result.cell, result.outcomes)
    return seen


def add(seen: Seen, axes: Axes, outcomes: Iterable[Outcome]) -> None:
    measured = (o for o in outcomes if o.verdict in ("clean", "leak", "inconclusive"))
    seen.setdefault(axes, {}).update((o.scenario, o) for o in measured if o.control_of is None)


def differences(axes: Axes, other: Axes) -> list[str]:
    new, old = axes.values(), other.values()
    return [
        f"{axis.label} {new[name] or 'none'} in place of {old[name] or 'none'}"
        for name, axis in AXES.items()
        if new[name] != old[name]
    ]


def nearest_clean(seen: Seen, leaking: Axes, leak: Outcome) -> Axes | None:
    """The cell of the same library that differs on the fewest axes, and would have shown it."""
    clean = [
        axes
        for axes, outcomes in seen.items()
        if axes.library == leaking.library and differences(axes, leaking)
        if leak.scenario in outcomes and control_effect(outcomes[leak.scenario], leak) == "stops it"
    ]
    return min(clean, key=lambda axes: (len(differences(axes, leaking)), axes.id), default=None)
