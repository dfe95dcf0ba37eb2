"""What a verdict means for the reader and for the exit code."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal

from leakmatrix.errors import ExitCode
from leakmatrix.model import limits
from leakmatrix.model.growth import differences, growth_of, quantity_of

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


def status_of(outcome: Outcome, known: Known | None = None) -> Status:
    if outcome.over_peak_limit:
        return "failed"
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
    group = quantity_of(parent.findings[0]).group
    found = differences(growth_of(control), growth_of(parent))
    orders = {order for quantity, order in found.items() if quantity.group == group}
    if control.verdict == "clean":
        return "stops it" if orders == {"below"} else None
    # Where the meter that names the leak cannot tell, the others may.
    own = {found.get(quantity_of(finding), "cannot tell") for finding in parent.findings}
    if not (orders := orders - {"cannot tell"} or own - {"cannot tell"}):
        return None
    return "reduces it" if orders == {"below"} else "no effect"


def left_standing(
    leak: Outcome, later: Outcome, strict: Collection[Finding] = ()
) -> tuple[Finding, ...]:
    """The findings of a leak that a later run neither repeats nor rules out.

    For those in `strict`, a repeat is not enough.
    """
    # A larger leak repeats a smaller one, however late it began.
    shown = {quantity: each._replace(since=0) for quantity, each in growth_of(later).items()}
    orders = differences(shown, growth_of(leak))
    # With no onset on record, no number of steps is known to be enough.
    unsure = later.quick and not leak.quick and later.verdict == "clean"
    return tuple(
        finding
        for finding in leak.findings
        if (found := orders.get(quantity_of(finding))) == "cannot tell"
        or (found == "alike" and finding in strict)
        or (unsure and finding.kind == "growth" and not finding.onset)
    )
