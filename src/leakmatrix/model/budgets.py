"""Whether a known leak kept within its `up-to`. The probe and the reports both ask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from leakmatrix.model.meters import METERS, PADDING, Meter, row_of, unit_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_rate

Budget = Mapping[Meter, float]  # per step; an empty one allows any size

# The meters that `up-to` could name from the start. This set never grows: a matrix that was
# written before another meter existed cannot name it, and must pass for the same leak.
_ORIGINAL = frozenset(
    {"device", "cl-objects", "cl-bytes", "threads", "fds", "heap", "mapped", "resident"}
)


def excess(findings: Sequence[Finding], up_to: Budget) -> str | None:
    """How a leak is over its budget, in words; None if it is within it."""
    over = (_excess(finding, findings, up_to) for finding in findings if up_to)
    return "; ".join(filter(None, over)) or None


def unchecked(outcome: Outcome, up_to: Budget | None) -> str | None:
    """Why a known leak could not be held to its budget, if so. None is a budget not on record."""
    if up_to is not None and not up_to:
        return None
    if outcome.verdict == "inconclusive":
        return "the run gave no rate to hold against it"
    if outcome.verdict == "leak" and outcome.blind:
        return f"more may leak where meters are blind: {', '.join(outcome.blind)}"
    return None


def _excess(finding: Finding, findings: Sequence[Finding], up_to: Budget) -> str | None:
    meter, kind = finding.meter, row_of(finding.meter).resource
    of_kind = [other for other in up_to if row_of(other).resource == kind]
    alike = [up_to[other] for other in of_kind if unit_of(other) == finding.unit]
    in_bytes = [
        other for other in (*METERS, *up_to) if other in up_to and unit_of(other) == "bytes"
    ]
    if meter in up_to:
        limit, whose = up_to[meter], "its budget"
    elif any(other.meter in up_to and _same_leak(finding, other) for other in findings):
        return None
    elif meter not in _ORIGINAL and finding.unit == "count":
        return None  # what the things cost shows on the other meters, and is checked there
    elif alike:
        limit, whose = PADDING * max(alike), f"twice the budget for {kind}"
    elif meter not in _ORIGINAL and in_bytes:
        limit, whose = up_to[in_bytes[0]], f"the budget for {in_bytes[0]}"
    elif of_kind:  # a count of objects says nothing of their size, nor the other way round
        return None
    else:
        return f"{format_rate(finding)}, and up-to has no budget for {kind}"
    if finding.low <= limit:
        return None
    return f"{format_rate(finding)} is over {format_amount(limit, finding.unit)}, {whose}"


def _same_leak(finding: Finding, other: Finding) -> bool:
    """Whether a later meter and another show the same bytes, so that one budget serves both."""
    return (
        not {finding.meter, other.meter} <= _ORIGINAL
        and finding.unit == other.unit == "bytes"
        and finding.low <= PADDING * other.high
        and other.low <= PADDING * finding.high
    )
