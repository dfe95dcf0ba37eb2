"""How much grows, as an interval, and the one comparison of two results.

The gate, `bisect`, budgets, merging, history and blame all ask here, so that they cannot disagree.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from leakmatrix.model.meters import METERS, Meter, row_of
from leakmatrix.model.records import Finding, Outcome

Order = Literal["above", "below", "alike", "cannot tell"]

PADDING = 2  # two meters round and pad the same bytes differently, by up to this factor
ROUNDING = 0.01  # of a rate in bytes: malloc's rounding depends on what was free before


class Interval(NamedTuple):
    """Growth per step. The default knows nothing."""

    low: float = 0
    high: float = math.inf
    since: float = 0  # the steps that a leak needs to show
    until: float = math.inf  # the steps that a bound was checked for

    def widened(self, factor: float) -> Interval:
        return self._replace(low=self.low / factor, high=self.high * factor)


def compare(one: Interval, other: Interval) -> Order:
    if one.since > other.until or other.since > one.until:
        return "cannot tell"
    if one.low > other.high:
        return "above"
    if one.high < other.low:
        return "below"
    if math.inf in (one.high, other.high) or bool(one.low) != bool(other.low):
        return "cannot tell"
    return "alike"


class Quantity(NamedTuple):
    meter: Meter
    kind: str = "growth"  # as a finding's

    @property
    def group(self) -> tuple[str, str, str]:
        """Quantities of one group may be the same bytes, or the same things."""
        row = row_of(self.meter)
        return row.resource, row.unit, self.kind


Growth = Mapping[Quantity, Interval]  # nothing is known of a quantity that it lacks


def quantity_of(finding: Finding) -> Quantity:
    return Quantity(finding.meter, finding.kind)


def growth_of(outcome: Outcome) -> Growth:
    """A finding's interval, and from 0 to the reach on every other meter that could see."""
    growth = {}
    if outcome.verdict in ("clean", "leak"):
        for meter, reach in outcome.reach.items():
            growth[Quantity(meter)] = Interval(0, reach, until=outcome.steps)
            growth[Quantity(meter, "uncollected")] = Interval(0, 0)
        for finding in outcome.findings:
            growth.setdefault(Quantity(finding.meter, "uncollected"), Interval(0, 0))
        growth.update({quantity_of(finding): _interval(finding) for finding in outcome.findings})
    return growth


def _interval(finding: Finding) -> Interval:
    interval = Interval(finding.low, finding.high, since=finding.onset)
    if finding.kind == "uncollected":  # its rate depends on when the collector happens to run
        return interval.widened(math.sqrt(PADDING))
    return interval.widened(1 + ROUNDING) if finding.unit == "bytes" else interval


def across(runs: Sequence[Growth]) -> Growth:
    """What several runs of one thing show, with as much again around it as they differ by."""
    growth = {}
    for quantity in {quantity for run in runs for quantity in run}:
        lows, highs, sinces, untils = zip(*(run[quantity] for run in runs if quantity in run))
        spread = max(0, max(lows) - min(highs))
        low, high = max(0, min(lows) - spread), max(highs) + spread
        growth[quantity] = Interval(low, high, max(sinces), max(untils))
    return growth


def allowance(up_to: Mapping[Meter, float], meters: Iterable[Meter] = METERS) -> Growth:
    """What a known leak's `up-to` allows on these meters. It excuses no other resource."""

    def limit(meter: Meter) -> float:
        row = row_of(meter)
        named = [each for each in up_to if row_of(each).resource == row.resource]
        alike = [PADDING * up_to[each] for each in named if row_of(each).unit == row.unit]
        # A count says nothing of size, nor a size of the count.
        return up_to.get(meter, max(alike, default=math.inf if named else 0))

    kinds = ("growth", "uncollected")
    return {Quantity(meter, kind): Interval(0, limit(meter)) for meter in meters for kind in kinds}


def differences(one: Growth, other: Growth) -> dict[Quantity, Order]:
    """How `one` stands to `other` in each quantity that leaks in either, but for mere echoes."""
    groups = defaultdict(list)
    for quantity in {**one, **other}:
        if any(side.get(quantity, Interval()).low for side in (one, other)):
            groups[quantity.group].append(quantity)
    return {q: o for group in groups.values() for q, o in _in_group(group, one, other).items()}


def _in_group(group: list[Quantity], one: Growth, other: Growth) -> dict[Quantity, Order]:
    ours, theirs = ({q: side.get(q, Interval()) for q in group} for side in (one, other))
    orders = {quantity: compare(ours[quantity], theirs[quantity]) for quantity in group}
    if {"above", "below"} <= set(orders.values()):  # the bytes have moved to another meter
        largest, before = max(ours.values()), max(theirs.values())
        return dict.fromkeys(group, compare(largest.widened(PADDING), before))

    def is_echo(quantity: Quantity) -> bool:
        """Whether it is no more than a meter with a firmer answer shows."""
        lags = row_of(quantity.meter).lags
        firm = [q for q in group if orders[q] != "cannot tell" and not row_of(q.meter).lags]
        return (lags or orders[quantity] == "cannot tell") and all(
            not side[quantity].low
            or any(side[q].low and side[quantity].low <= PADDING * side[q].high for q in firm)
            for side in (ours, theirs)
        )

    return {quantity: each for quantity, each in orders.items() if not is_echo(quantity)}


def order(one: Growth, other: Growth) -> Order:
    """The gravest of the differences: more of one resource is not made good by less of another."""
    found = set(differences(one, other).values())
    gravest: tuple[Order, ...] = ("above", "cannot tell", "below")
    if not (one and other):
        return "cannot tell"
    return next((each for each in gravest if each in found), "alike")
