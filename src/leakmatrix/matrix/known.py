"""Known leaks, and whether a measured leak is still the one that was known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from leakmatrix.matrix.matcher import Filter, value_matches
from leakmatrix.probe.records import Finding, Meter, Outcome, unit_of
from leakmatrix.results import WHOLE_CELL, Axes, Known

HOST_MEMORY = "host memory"
KINDS: Mapping[Meter, str] = {
    "heap": HOST_MEMORY,
    "mapped": HOST_MEMORY,
    "resident": HOST_MEMORY,
    "cl-objects": "OpenCL objects",
    "cl-bytes": "OpenCL objects",
    "device": "device memory",
    "fds": "descriptors",
    "threads": "threads",
}
# One leak of host memory shows on three meters, which round and pad it differently.
SLACK = 2


@dataclass(frozen=True, kw_only=True)
class KnownLeak:
    cells: Filter
    scenarios: tuple[str, ...] = ("*",)  # patterns
    link: str | None = None
    up_to: Mapping[Meter, float] = field(default_factory=dict)  # a step; empty for any size

    def judge(self, outcome: Outcome) -> Known:
        excesses = filter(None, map(self._excess, outcome.findings if self.up_to else ()))
        return Known(link=self.link, exceeded="; ".join(excesses) or None)

    def _excess(self, finding: Finding) -> str | None:
        meter, kind = finding.meter, KINDS[finding.meter]
        grows = f"{meter} grows {_amount(finding.per_step, meter)} a step"
        of_kind = [budget for other, budget in self.up_to.items() if KINDS[other] == kind]
        if not of_kind:
            return f"{grows}, and up-to has no budget for {kind}"
        if meter in self.up_to:
            budget = self.up_to[meter]
            if finding.low > budget:
                return f"{grows}, over its budget of {_amount(budget, meter)}"
        elif kind == HOST_MEMORY and finding.low > SLACK * max(of_kind):
            return f"{grows}, over twice the budget of {_amount(max(of_kind), meter)} for {kind}"
        return None


def match(leaks: Iterable[KnownLeak], axes: Axes, outcomes: Iterable[Outcome]) -> dict[str, Known]:
    """By scenario, the first entry that covers its findings, or else the first that names it."""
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
            known[outcome.scenario] = min(judged, key=lambda entry: entry.exceeded is not None)
    return known


def _amount(value: float, meter: Meter) -> str:
    return f"{value:,.0f} B" if unit_of(meter) == "bytes" else f"{value:g}"
