"""Whether two outcomes of one scenario differ enough to count as a change."""

from leakmatrix.model.meters import METERS, Meter, row_of
from leakmatrix.model.records import Finding, Outcome

LARGE = 4  # times the other rate


def changed_meter(one: Outcome, other: Outcome) -> Meter | None:
    """The meter that best shows a change of verdict, or a large change of rate."""
    if bool(one.findings) != bool(other.findings):
        return (one.findings or other.findings)[0].meter
    pairs = ((one, other), (other, one))
    meters = [f.meter for more, less in pairs for f in more.findings if is_far_above(f, less)]
    rank = [*METERS, *meters]
    return min(meters, key=rank.index, default=None)


def is_far_above(finding: Finding, other: Outcome) -> bool:
    if finding.meter in other.blind:
        return False
    # The same memory may show on another meter of its kind, as when malloc turns to mmap.
    row = row_of(finding.meter)
    same = [f for f in other.findings if f.meter == finding.meter] or [
        f
        for f in other.findings
        if (row_of(f.meter).resource, f.unit) == (row.resource, finding.unit)
    ]
    if same:
        return all(finding.per_step >= LARGE * f.per_step and finding.low > f.high for f in same)
    # A large leak ends a run early, before a small one on another meter can show.
    unseen = other.reach.get(finding.meter, 2 * row.floor.total / max(1, other.steps))
    return finding.per_step >= LARGE * max(unseen, row.floor.per_step)
