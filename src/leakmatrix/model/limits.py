"""Whether a known leak kept within its `up-to`. The probe and the reports both ask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from leakmatrix.model import growth
from leakmatrix.model.meters import Meter, row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_rate

Limits = Mapping[Meter, float]  # per step; an empty one allows any size


def excess(findings: Sequence[Finding], up_to: Limits) -> str | None:
    """How a leak is over its limits, in words; None if it is within them."""
    if not up_to:
        return None
    allowed = growth.allowance(up_to, [finding.meter for finding in findings])
    leak = growth.growth_of(Outcome("", "leak", findings=tuple(findings)))
    orders = growth.differences(leak, allowed)
    over = [
        f"{format_rate(finding)}{_passed(finding, allowed[quantity].high, up_to)}"
        for finding in findings
        if orders.get(quantity := growth.quantity_of(finding)) == "above"
    ]
    return "; ".join(over) or None


def _passed(finding: Finding, limit: float, up_to: Limits) -> str:
    resource, amount = row_of(finding.meter).resource, format_amount(limit, finding.unit)
    if finding.meter in up_to:
        return f" is over {amount}, its limit"
    if limit:
        return f" is over {amount}, twice the limit for {resource}"
    return f", and up-to has no limit for {resource}"


def unchecked(outcome: Outcome, up_to: Limits | None) -> str | None:
    """Why a known leak could not be held to its limits, if so. None is limits not on record."""
    if up_to is not None and not up_to:
        return None
    if outcome.verdict == "inconclusive":
        return "the run gave no rate to hold against it"
    if outcome.verdict == "leak" and outcome.blind:
        return f"more may leak where meters are blind: {', '.join(outcome.blind)}"
    return None
