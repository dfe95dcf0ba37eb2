"""Known leaks, and whether a measured leak is still the one that was known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from leakmatrix.matrix.matcher import Filter, value_matches
from leakmatrix.model import limits
from leakmatrix.model.axes import Axes
from leakmatrix.model.meters import Meter
from leakmatrix.model.records import Outcome
from leakmatrix.results.store import WHOLE_CELL, Known


@dataclass(frozen=True, kw_only=True)
class KnownLeak:
    cells: Filter
    scenarios: tuple[str, ...] = ("*",)  # patterns
    link: str | None = None
    up_to: Mapping[Meter, float] = field(default_factory=dict)  # per step; empty for any size

    def judge(self, outcome: Outcome) -> Known:
        exceeded = limits.excess(outcome.findings, self.up_to)
        return Known(link=self.link, exceeded=exceeded, up_to=dict(self.up_to))


def match(leaks: Iterable[KnownLeak], axes: Axes, outcomes: Iterable[Outcome]) -> dict[str, Known]:
    """By scenario, an entry that covers its findings, or else the first that names it."""
    here = [leak for leak in leaks if leak.cells.matches(axes)]
    known = {}
    for outcome in outcomes:
        if outcome.control_of is not None or outcome.scenario == WHOLE_CELL:
            continue
        judged = [
            leak.judge(outcome)
            for leak in here
            if any(value_matches("scenario", name, outcome.scenario) for name in leak.scenarios)
        ]
        if judged:
            known[outcome.scenario] = min(judged, key=lambda k: (bool(k.exceeded), bool(k.up_to)))
    return known
