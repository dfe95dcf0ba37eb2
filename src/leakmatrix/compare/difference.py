"""How one scenario on the branch differs from the base. Pure; docs/compare.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from leakmatrix.model.meters import PADDING, Meter, row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_rate
from leakmatrix.results.status import could_hide

Kind = Literal[
    "new",
    "worse",
    "suspect",  # new or worse at the first look, and given no second
    "unsure",  # it leaks, and the base gives nothing to compare with
    "unmeasured",  # on the branch
    "fixed",
    "smaller",
    "same",
    "gone",  # the base has a verdict, and the branch skips it or has removed it
    "skipped",
    "clean",
]
RED: tuple[Kind, ...] = ("new", "worse")

MARGIN = 0.25  # of the base's rate: an interval covers one run, and two runs differ by more
HALF_AN_OBJECT = 0.5  # counts are exact, so one more per step is worse however many there were


@dataclass(frozen=True)
class Difference:
    kind: Kind
    branch: str = ""  # in words
    base: str = ""


def difference(branch: Outcome | None, looks: Sequence[Outcome]) -> Difference:
    """`looks` are the base's outcomes for the scenario: none if it has no such scenario."""
    decided = [look for look in looks if look.verdict in ("leak", "clean")]
    decided = [look for look in decided if not look.quick] or decided
    leaked = [finding for look in decided for finding in look.findings]
    if branch is None or branch.verdict == "skipped":
        now = "removed" if branch is None else _verdict(branch)
        before = format_rate(leaked[0]) if leaked else "clean"
        return Difference("gone", now, before) if decided else Difference("skipped")
    if branch.verdict == "clean":
        if all(could_hide(branch, look) for look in decided if look.findings):
            return Difference("clean")
        return Difference("fixed", "clean", format_rate(leaked[0]))
    if branch.verdict != "leak":
        return Difference("unmeasured", _verdict(branch), _verdict(looks[-1]) if looks else "")
    rate = format_rate(branch.findings[0]) if branch.findings else _verdict(branch)
    if not looks or looks[-1].verdict == "skipped":
        return Difference("new", rate, _verdict(looks[-1]) if looks else "no such scenario")
    if not decided or not branch.findings:
        return Difference("unsure", rate, _verdict(looks[-1]))
    each = [_of_finding(finding, branch, decided) for finding in branch.findings]
    grave = [d for kinds in (RED, ("unsure",)) for d in each if d.kind in kinds]
    return (grave or each)[0]


def _of_finding(finding: Finding, branch: Outcome, looks: Sequence[Outcome]) -> Difference:
    meter, rate = finding.meter, format_rate(finding)
    leaked = [each for look in looks for each in look.findings]
    alike = [each for each in leaked if (each.meter, each.kind) == (meter, finding.kind)]
    reach = min(_reach(look, meter) for look in looks)
    hidden = not alike and finding.kind == "growth" and finding.per_step < reach
    if alike and not _is_above(finding, max(each.high for each in alike)):
        least = min(alike, key=lambda each: each.low)
        kind: Kind = "smaller" if least.low > PADDING * finding.high else "same"
        return Difference(kind, rate, format_rate(least))
    if shown := _shown_otherwise(finding, branch, leaked, hidden):
        return Difference("same", rate, format_rate(shown))
    if alike:
        return Difference("worse", rate, format_rate(max(alike, key=lambda each: each.high)))
    if all(meter in look.blind for look in looks):
        return Difference("unsure", rate, f"the {meter} meter was blind")
    if hidden:
        least_seen = f"{format_amount(reach, finding.unit)} {meter} per step"
        return Difference("unsure", rate, f"would not have shown less than {least_seen}")
    return Difference("new", rate, f"only {format_rate(leaked[0])}" if leaked else "clean")


def _is_above(finding: Finding, ceiling: float) -> bool:
    if finding.kind == "uncollected":  # its rate depends on when the collector happens to run
        return finding.low > PADDING * ceiling
    margin = MARGIN * ceiling + row_of(finding.meter).floor.per_step
    if finding.unit == "count":
        margin = min(margin, HALF_AN_OBJECT)
    return finding.low > ceiling + margin


def _shown_otherwise(
    finding: Finding, branch: Outcome, leaked: Sequence[Finding], hidden: bool
) -> Finding | None:
    """The base's finding on another meter, if this one may be the same bytes and no more."""
    row = row_of(finding.meter)
    on_branch = {each.meter for each in branch.findings}
    # Under noise, a lagging meter may be the only one to show a leak.
    only_lagging = all(row_of(each.meter).lags for each in leaked)
    for other in sorted(leaked, key=lambda each: -each.high):
        theirs = row_of(other.meter)
        moved = only_lagging or not (other.meter in on_branch or theirs.lags)
        if (
            other.meter != finding.meter
            and other.unit == finding.unit == "bytes"
            and finding.low <= PADDING * other.high
            and (row.lags or hidden or (moved and row.resource == theirs.resource))
        ):
            return other
    return None


def _reach(look: Outcome, meter: Meter) -> float:
    """A leak states no reach, but growth under the floor in its newer half cannot have shown."""
    if meter in look.reach or look.verdict == "clean":
        return look.reach.get(meter, 0)
    return row_of(meter).floor.total / max(1, look.steps / 2)


def _verdict(outcome: Outcome) -> str:
    if outcome.findings:
        return format_rate(outcome.findings[0])
    return f"{outcome.verdict}: {outcome.reason}" if outcome.reason else outcome.verdict
