"""Whether a known leak kept within its `up-to`. The probe and the reports both ask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from leakmatrix.model import growth
from leakmatrix.model.meters import Meter, row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_rate

Limits = Mapping[Meter, float]  # per step; an empty one allows any size


def over(findings: Sequence[Finding], up_to: Limits) -> dict[Finding, float]:
    """The findings of a leak that are over their limit, each with that limit."""
    if not up_to:
        return {}
    allowed = growth.allowance(up_to, [finding.meter for finding in findings])
    leak = growth.growth_of(Outcome("", "leak", findings=tuple(findings)))
    orders = growth.differences(leak, allowed)
    return {
        finding: allowed[quantity].high
        for finding in findings
        if orders.get(quantity := growth.quantity_of(finding)) == "above"
    }


def excess(findings: Sequence[Finding], up_to: Limits) -> str | None:
    """How a leak is over its limits, in words; None if it is within them."""
    passed = over(findings, up_to).items()
    return "; ".join(format_rate(f) + _passed(f, limit, up_to) for f, limit in passed) or None


def _passed(finding: Finding, limit: float, up_to: Limits) -> str:
    resource, amount = row_of(finding.meter).resource, format_amount(limit, finding.unit)
    if finding.meter in up_to:
        return f" is over {amount}, its limit"
    if limit:
        return f" is over {amount}, twice the limit for {resource}"
    counted = any(row_of(meter).resource == resource for meter in up_to)
    return f", and up-to has no limit for {resource}" + " in bytes" * counted


def unchecked(outcome: Outcome, up_to: Limits | None) -> str | None:
    """Why a known leak could not be held to its limits, if so. None is limits not on record."""
    if up_to is not None and not up_to:
        return None
    if outcome.verdict == "inconclusive":
        return "the run gave no rate to hold against it"
    if outcome.verdict == "leak" and outcome.blind:
        return f"more may leak where meters are blind: {', '.join(outcome.blind)}"
    return None
