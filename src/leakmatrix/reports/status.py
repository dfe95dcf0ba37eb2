"""What a verdict means for the reader and for the exit code."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from leakmatrix.errors import ExitCode
from leakmatrix.model import budgets
from leakmatrix.model.meters import Meter, row_of

if TYPE_CHECKING:
    from leakmatrix.model.records import Curve, Finding, Outcome
    from leakmatrix.results import Known

Effect = Literal["stops it", "reduces it", "no effect"]
Status = Literal[
    "leak",
    "failed",
    "error",
    "missing",
    "inconclusive",
    "known",
    "known-inconclusive",
    "not-run",
    "clean",
    "passed",
    "skipped",
]

# Each status's sign and name, the gravest first.
LOOKS: dict[Status, tuple[str, str]] = {
    "leak": ("▲", "new leak"),
    "failed": ("✗", "failed"),
    "error": ("!", "error"),
    "missing": ("∅", "missing"),
    "inconclusive": ("?", "inconclusive"),
    "known": ("△", "known leak"),
    "known-inconclusive": ("?", "inconclusive (known)"),
    "not-run": ("○", "not-run"),
    "clean": ("✓", "clean"),
    "passed": ("✓", "passed"),
    "skipped": ("·", "skipped"),
}
GRAVITY = {status: -place for place, status in enumerate(LOOKS)}
FAILING: frozenset[Status] = frozenset({"leak", "failed"})
UNDECIDED: frozenset[Status] = frozenset({"error", "missing", "inconclusive"})
MEASURED: frozenset[Status] = frozenset(
    {"leak", "known", "clean", "inconclusive", "known-inconclusive", "passed", "failed"}
)
REDUCED = 0.75  # of the scenario's leak; a smaller change is within what two runs differ by
PADDING = 2  # two meters round and pad one leak differently, by up to this factor


def status_of(outcome: Outcome, known: Known | None = None) -> Status:
    if not known or outcome.verdict not in ("leak", "inconclusive"):
        return outcome.verdict
    if outcome.verdict == "leak" and known.exceeded:
        return "leak"
    if outcome.verdict == "leak" and outcome.reason:
        return "error"  # the entry excuses the leak, and not the failure that followed it
    if budgets.unchecked(outcome, known.up_to):
        return "inconclusive"
    return "known" if outcome.verdict == "leak" else "known-inconclusive"


def code_for(statuses: Iterable[Status]) -> ExitCode:
    seen = set(statuses)
    if seen & FAILING:
        return ExitCode.LEAK
    if seen & UNDECIDED or not seen & MEASURED:
        return ExitCode.UNDECIDED
    return ExitCode.OK


def exit_code(outcomes: Iterable[Outcome]) -> ExitCode:
    """The exit code for outcomes judged outside a matrix. Controls never set it."""
    return code_for(outcome.verdict for outcome in outcomes if outcome.control_of is None)


def control_effect(control: Outcome, parent: Outcome | None) -> Effect | None:
    """What a control does to its scenario's leak; None with no leak, or no evidence."""
    if parent is None or parent.verdict != "leak" or not parent.findings:
        return None
    leak = parent.findings[0]
    if leak.meter in control.blind:
        return None
    if control.verdict == "clean":
        too_coarse = leak.kind == "growth" and control.reach.get(leak.meter, 0) > leak.per_step
        return None if too_coarse else "stops it"
    if control.verdict != "leak":
        return None
    # The same memory may show on another meter, as when malloc turns to mmap.
    rivals = [f for f in control.findings if f.meter == leak.meter] or [
        f
        for f in control.findings
        if (row_of(f.meter).kind, f.unit) == (row_of(leak.meter).kind, leak.unit)
    ]
    return "reduces it" if all(is_smaller(f, leak) for f in rivals) else "no effect"


def is_smaller(finding: Finding, other: Finding) -> bool:
    """Whether one leak is smaller than another by more than chance."""
    if finding.peak is not None and other.peak is not None:
        return finding.peak < REDUCED * other.peak
    return finding.high < other.low and finding.per_step < REDUCED * other.per_step


def is_echo(finding: Finding, other: Finding) -> bool:
    """Whether a lagging meter shows no more than another meter of the same memory."""
    row = row_of(finding.meter)
    alike = finding.meter != other.meter and row.kind == row_of(other.meter).kind
    return alike and row.lags and finding.low <= PADDING * other.high


def counterpart(finding: Finding, findings: Iterable[Finding]) -> Finding | None:
    """Another run's finding of the same kind on the same meter."""
    return next((f for f in findings if (f.meter, f.kind) == (finding.meter, finding.kind)), None)


def shown_by(leak: Outcome) -> dict[Meter, int]:
    """By meter, the fewest steps in which a leak is known to show.

    That is the reading from which its curve keeps rising, or else its last step. A thinned curve
    says nothing of the steps before its second reading.
    """
    found = {}
    for finding in (f for f in leak.findings if f.kind == "growth"):
        found[finding.meter] = leak.steps
        for curve in (c for c in leak.curves if c.meter == finding.meter):
            for step in reversed(curve.steps):
                if not _grew(curve, finding, step):
                    break
                found[finding.meter] = min(step, leak.steps)
    return found


def could_hide(clean: Outcome, leak: Outcome) -> bool:
    """Whether a clean run may have missed all of a leak: below its reach, or past its last step."""
    steps = shown_by(leak)
    return bool(leak.findings) and all(
        finding.kind == "growth"
        and (
            clean.reach.get(finding.meter, math.inf) > finding.per_step
            or clean.steps < steps[finding.meter]
        )
        for finding in leak.findings
    )


def left_standing(
    later: Outcome,
    findings: Sequence[Finding],
    steps: Mapping[Meter, int],
    *,
    repeats_count: bool = True,
) -> tuple[Finding, ...]:
    """The findings of an earlier leak that a later run neither repeats nor would have shown.

    `steps` is that leak's `shown_by`.
    """

    def repeats(finding: Finding) -> bool:
        again = counterpart(finding, later.findings)
        return repeats_count and again is not None and not is_smaller(again, finding)

    settled = [f for f in findings if repeats(f) or _would_show(later, f, steps.get(f.meter))]
    return tuple(
        finding
        for finding in findings
        if finding not in settled and not any(is_echo(finding, other) for other in settled)
    )


def _would_show(later: Outcome, finding: Finding, steps: int | None) -> bool:
    if later.verdict not in ("clean", "leak") or finding.meter in later.blind:
        return False
    reach = _reach(later, finding)
    if finding.kind != "growth":
        return reach < math.inf
    # A history may not say how many steps a leak needs. Only a full run is then trusted.
    far_enough = not later.quick if steps is None else later.steps >= steps
    return far_enough and reach <= finding.per_step


def _reach(outcome: Outcome, finding: Finding) -> float:
    """The smallest rate on a finding's meter that a run rules out. A leak states no reach."""
    if finding.meter in outcome.reach:
        return outcome.reach[finding.meter]
    if not (outcome.quick or outcome.unseen):
        return 0  # a full run that saw everything names each meter that grew
    # By the steps of `shown_by`, a leak may have come to only half its rate.
    own = counterpart(finding, outcome.findings)
    return 2 * own.high if own else math.inf


def levelled_off(clean: Outcome, leak: Outcome) -> bool:
    """Whether a clean run grew as a leak did, for as long as the leak was followed."""
    return clean.steps > leak.steps and any(
        _grew(curve, finding, leak.steps)
        for finding in leak.findings[:1]
        for curve in clean.curves
        if curve.meter == finding.meter
    )


def _grew(curve: Curve, finding: Finding, until: int) -> bool:
    """Whether a curve shows a rise at half a finding's rate in the later half of so many steps."""
    readings = [p for p in zip(curve.steps, curve.values, strict=False) if p[0] <= until]
    if len(readings) < 2:
        return False
    (first, low), (last, high) = readings[(len(readings) - 1) // 2], readings[-1]
    return high - low >= finding.per_step * (last - first) / 2
