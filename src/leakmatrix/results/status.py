"""What a verdict means for the reader and for the exit code."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from leakmatrix.errors import ExitCode
from leakmatrix.model import limits
from leakmatrix.model.meters import Meter, row_of

if TYPE_CHECKING:
    from leakmatrix.model.records import Finding, Outcome
    from leakmatrix.results.store import Known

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
_ON_THE_LINE = 0.05  # how far a reading may be from a leak's rate times its step


def status_of(outcome: Outcome, known: Known | None = None) -> Status:
    if not known or outcome.verdict not in ("leak", "inconclusive"):
        return outcome.verdict
    if outcome.verdict == "leak" and known.exceeded:
        return "leak"
    if outcome.verdict == "leak" and outcome.reason:
        return "error"  # the entry excuses the leak, and not the failure that followed it
    if limits.unchecked(outcome, known.up_to):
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
        return None if is_below_reach(leak, control) else "stops it"
    if control.verdict != "leak":
        return None
    # The same memory may show on another meter, as when malloc turns to mmap.
    rivals = [f for f in control.findings if f.meter == leak.meter] or [
        f
        for f in control.findings
        if (row_of(f.meter).resource, f.unit) == (row_of(leak.meter).resource, leak.unit)
    ]
    return "reduces it" if all(is_smaller(f, leak) for f in rivals) else "no effect"


def is_below_reach(finding: Finding, clean: Outcome) -> bool:
    """Whether a clean run states a reach on a finding's meter that is above its rate."""
    return finding.kind == "growth" and clean.reach.get(finding.meter, 0) > finding.per_step


def is_smaller(finding: Finding, other: Finding) -> bool:
    """Whether one leak is smaller than another by more than chance."""
    if finding.peak is not None and other.peak is not None:
        return finding.peak < REDUCED * other.peak
    return finding.high < other.low and finding.per_step < REDUCED * other.per_step


def shown_by(leak: Outcome) -> dict[Meter, int]:
    """By meter, the fewest steps in which a leak is known to show: without a curve, all it ran."""
    return {f.meter: _shown_by(leak, f) for f in leak.findings if f.kind == "growth"}


def _shown_by(leak: Outcome, finding: Finding) -> int:
    readings = _readings(leak, finding)[1:]
    rising = list(takewhile(lambda at: _grew(leak, finding, at[0]), reversed(readings)))
    step, value = min(rising, default=(leak.steps, 0))
    # A stored curve has few readings. If the earliest is on the rate's line through zero, the leak
    # began at once. Otherwise the steps before it may hold a warm-up and then a late start.
    on_the_line = math.isclose(value, finding.per_step * step, rel_tol=_ON_THE_LINE)
    if on_the_line and len(rising) == len(readings):
        step = math.ceil(2 * _ON_THE_LINE * step)
    return min(step, leak.steps)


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


def levelled_off(clean: Outcome, leak: Outcome) -> bool:
    """Whether a clean run grew as a leak did, for as long as the leak was followed."""
    longer = clean.steps > leak.steps
    return longer and any(_grew(clean, finding, leak.steps) for finding in leak.findings[:1])


def _grew(outcome: Outcome, finding: Finding, until: int) -> bool:
    """Whether a meter rose at half a finding's rate in the later half of so many steps."""
    readings = [reading for reading in _readings(outcome, finding) if reading[0] <= until]
    if len(readings) < 2:
        return False
    (first, low), (last, high) = readings[(len(readings) - 1) // 2], readings[-1]
    return high - low >= finding.per_step * (last - first) / 2


def _readings(outcome: Outcome, finding: Finding) -> list[tuple[int, int]]:
    curves = (curve for curve in outcome.curves if curve.meter == finding.meter)
    return [pair for curve in curves for pair in zip(curve.steps, curve.values, strict=False)]
