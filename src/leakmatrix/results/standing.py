"""Which findings of a leak still stand after a later run. The table and the history both ask."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from leakmatrix.model.meters import PADDING, Meter, row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.results.status import is_smaller


def left_standing(
    later: Outcome,
    findings: Sequence[Finding],
    steps: Mapping[Meter, int],
    unseen: Collection[str],
    *,
    may_repeat: bool = True,
) -> tuple[Finding, ...]:
    """The findings of an earlier leak that a later run neither repeats nor would have shown.

    `steps` is that leak's `shown_by`. It showed in spite of `unseen`, so those cannot hide it.
    """
    later = replace(later, unseen={k: why for k, why in later.unseen.items() if k not in unseen})

    def is_repeated(finding: Finding) -> bool:
        again = counterpart(finding, later.findings)
        return may_repeat and again is not None and not is_smaller(again, finding)

    settled = [f for f in findings if is_repeated(f) or _would_show(later, f, steps.get(f.meter))]
    return tuple(
        finding
        for finding in findings
        if finding not in settled and not any(_echoes(finding, other) for other in settled)
    )


def counterpart(finding: Finding, findings: Iterable[Finding]) -> Finding | None:
    """Another run's finding of the same kind on the same meter."""
    return next((f for f in findings if (f.meter, f.kind) == (finding.meter, finding.kind)), None)


def _echoes(finding: Finding, other: Finding) -> bool:
    """Whether a lagging meter shows no more than another meter of the same memory."""
    row = row_of(finding.meter)
    alike = finding.meter != other.meter and row.resource == row_of(other.meter).resource
    return alike and row.lags and finding.low <= PADDING * other.high


def _would_show(later: Outcome, finding: Finding, steps: int | None) -> bool:
    if finding.meter in later.blind:
        return False
    reach = _reach(later, finding)
    if finding.kind != "growth":
        return reach < math.inf
    # An older history does not say how many steps a leak needs. Only a full run is then trusted.
    far_enough = not later.quick if steps is None else later.steps >= steps
    return far_enough and reach <= finding.per_step


def _reach(outcome: Outcome, finding: Finding) -> float:
    """The smallest rate on a finding's meter that a run rules out. A leak states no reach."""
    if finding.meter in outcome.reach:
        return outcome.reach[finding.meter]
    if not (outcome.quick or outcome.unseen):
        # A full run that saw everything names each meter that grew past its floor.
        return row_of(finding.meter).floor.total / max(outcome.steps, 1)
    # By the steps of `shown_by`, a leak may have come to only half its rate.
    own = counterpart(finding, outcome.findings)
    return 2 * own.high if own else math.inf
