"""How one scenario on the branch differs from the base, and which side to measure next.

Both are pure functions of each side's outcomes so far. docs/pull-requests.md has the rules.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from leakmatrix.model import growth
from leakmatrix.model.limits import excess, unchecked
from leakmatrix.model.meters import KIB, unit_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_estimate, format_rate

Relation = Literal[
    "new",
    "worse",
    "suspect",  # new or worse so far, and given no further look
    "unsure",  # it leaks, and the base gives nothing to compare with
    "unmeasured",  # on the branch
    "fixed",
    "smaller",
    "same",
    "removed",
    "skipped",  # and it did not run on the base either
    "clean",
    "larger",  # a peak, by more than the limit
    "rose",  # a peak, with no limit or within it
    "fell",
    "uncompared",  # a peak that has a limit
]
Side = Literal["branch", "base"]
RED: tuple[Relation, ...] = ("new", "worse", "larger")
OLD: tuple[Relation, ...] = ("same", "smaller")
UNDECIDED: tuple[Relation, ...] = ("unsure", "unmeasured")

# An old leak of up to so much per step is not followed past the usual caches while both sides
# agree. That takes minutes for a slow test, and one lost object in a library shows in dozens.
SMALL = {"heap": float(KIB)}
QUICK, FULL, CONFIRMED = range(3)  # how far a look has gone

_KINDS: dict[growth.Order, Relation] = {
    "above": "worse",
    "cannot tell": "unsure",
    "below": "smaller",
    "alike": "same",
}


@dataclass(frozen=True)
class Difference:
    kind: Relation
    branch: str = ""  # in words
    base: str = ""


def _depth(*looks: Outcome) -> int:
    depths = (QUICK if look.quick else FULL if look.expected else CONFIRMED for look in looks)
    return max(depths, default=CONFIRMED)


def is_confirmed(looks: Sequence[Outcome]) -> bool:
    """Whether any growth has been followed past the usual caches."""
    return _depth(*looks) == CONFIRMED


def evidence(looks: Sequence[Outcome]) -> list[Outcome]:
    """The outcomes with a verdict. Each counts only until a deeper look has been tried."""
    deepest = (look for look in looks if _depth(look) == _depth(*looks))
    return [look for look in deepest if look.verdict in ("leak", "clean")]


def ran(looks: Sequence[Outcome]) -> bool:
    return any(look.verdict in ("leak", "clean", "inconclusive") for look in looks)


def deciding(looks: Sequence[Outcome]) -> Outcome:
    """The last outcome, but that no later one clears a confirmed leak."""
    return [looks[-1], *(look for look in evidence(looks) if look.findings)][-1]


def difference(branch: Sequence[Outcome], base: Sequence[Outcome]) -> Difference:
    """`base` is empty if it has no such scenario."""
    now = deciding(branch)
    before = describe(deciding(base)) if base else "no such scenario"
    ours, theirs = (growth.growth_over(evidence(looks)) for looks in (branch, base))
    found, orders = growth.order(ours, theirs), growth.differences(ours, theirs)
    if now.verdict == "skipped" and not ran(base):
        return Difference("skipped")
    if now.verdict == "clean":
        if not growth.sees_one_object(ours):
            why = f"one lost object per step would not have shown in {now.steps:,} steps"
            return Difference("unmeasured", f"{why}: raise the scenario's budget")
        fixed = found == "below"
        return Difference("fixed", "clean", before) if fixed else Difference("clean")
    if not now.findings:
        return Difference("unmeasured", describe(now), before if now.verdict == "skipped" else "")
    if not base or base[-1].verdict == "skipped":
        return Difference("new", describe(now), before)
    if not theirs:
        return Difference("unsure", describe(now), before)

    kind = _KINDS[found]
    if kind in OLD and (doubt := now.reason or unchecked(now, None)):
        return Difference("unmeasured", f"{describe(now)}, and then: {doubt}")
    findings = [each for look in reversed(evidence(branch)) for each in look.findings]
    shown = next((f for f in findings if orders.get(growth.quantity_of(f)) == found), findings[0])
    quantity = growth.quantity_of(shown)
    if kind == "unsure" and ours[quantity].since == math.inf:
        return Difference(kind, f"{format_rate(shown)}, but not in every run", before)
    olds = (each for look in reversed(evidence(base)) for each in look.findings)
    if old := next((each for each in olds if growth.quantity_of(each) == quantity), None):
        words = format_rate if kind == "worse" else format_estimate
        return Difference(kind, words(shown), words(old))
    if kind == "unsure":
        before = _unseen(shown, theirs.get(quantity))
    return Difference("new" if kind == "worse" else kind, format_rate(shown), before)


def next_side(branch: Sequence[Outcome], base: Sequence[Outcome]) -> Side | None:
    """The side that needs a further, full look before the difference stands."""
    now, kind = deciding(branch), difference(branch, base).kind
    if not now.findings:
        unclear = kind == "unmeasured" and now.verdict in ("clean", "inconclusive")
        return "branch" if unclear and now.quick else None
    ours, theirs = evidence(branch), evidence(base)
    # The base's full verdict is kept, and shows whether its leak was only a cache that filled.
    # A smaller leak may be a new one, in place of such a cache.
    is_open = _leaks(base) and not is_confirmed(base)
    if is_open and (base[-1].quick or kind == "smaller" or excess(base[-1].findings, SMALL)):
        return "base"
    if now.quick:
        sharp = growth.sees_one_object(*map(growth.growth_over, (ours, theirs)))
        return None if kind in OLD and sharp else "branch"
    if now.expected:
        return None if kind in (*OLD, "unmeasured") else "branch"
    if not base or base[-1].verdict == "skipped":
        return None
    if not is_confirmed(base):
        return "base"
    if kind in OLD or kind == "unmeasured":
        return None
    lacking: dict[Side, int] = {
        "base": growth.runs_needed(theirs, ours) - _runs(base),
        "branch": growth.runs_needed(ours, theirs) - _runs(branch),
    }
    return max(lacking, key=lacking.__getitem__) if max(lacking.values()) > 0 else None


def expects_small(side: Sequence[Outcome], base: Sequence[Outcome]) -> bool:
    """Whether the next look at this side may leave a small leak unconfirmed."""
    return _leaks(base) and _depth(*side) == QUICK and not excess(side[-1].findings, SMALL)


def _leaks(looks: Sequence[Outcome]) -> bool:
    return any(look.findings for look in evidence(looks))


def _runs(looks: Sequence[Outcome]) -> int:
    """The deepest looks, and a quick one that was clean as they were."""
    if all(look.verdict == "clean" for look in looks):
        return len(looks)
    return sum(_depth(look) == CONFIRMED for look in looks)


def describe(outcome: Outcome) -> str:
    if outcome.findings:
        return format_rate(outcome.findings[0])
    return f"{outcome.verdict}: {outcome.reason}" if outcome.reason else outcome.verdict


def _unseen(finding: Finding, bound: growth.Interval | None) -> str:
    if bound is None:
        return f"has no reading of {finding.meter}"
    if finding.onset > bound.until:
        return f"ended after {bound.until:,} steps, before this leak starts"
    least = format_amount(bound.high, unit_of(finding.meter))
    return f"would not have shown less than {least} {finding.meter} per step"
