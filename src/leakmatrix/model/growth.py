"""How much grows and how much is needed, as an interval, and the one comparison of two results.

The gate, `bisect`, limits, merging, history and blame all ask here, so that they cannot disagree.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from leakmatrix.model.meters import HOST_MEMORY, METERS, MIB, Meter, row_of
from leakmatrix.model.records import Finding, Outcome

Order = Literal["above", "below", "alike", "cannot tell"]

PADDING = 2  # two meters round and pad the same bytes differently, by up to this factor
ROUNDING = 0.01  # of a rate in bytes: malloc's rounding depends on what was free before
POINTER = 8  # bytes: leaked memory may hold one reference to an input in each so many
QUIET = 6  # times a meter's floor, over a whole run: twice what one with no noise could hide
RUNS = 3  # of each side, for the spread between runs: two agree by chance too often
PEAK_CHANGE = 0.1  # of a peak: a smaller change is not worth telling, unless a limit asks for it
COMPILING = 16 * MIB  # of a peak in the start may be Python's, for a file with no bytecode
FIRST_STEPS = 24  # every run has so many, so the peak of a scenario that grows is taken from them


class Interval(NamedTuple):
    """Growth per step, or the bytes of a peak. The default knows nothing."""

    low: float = 0
    high: float = math.inf
    since: float = 0  # the steps that a leak needs to show
    until: float = math.inf  # the steps that a bound was checked for

    def widened(self, factor: float) -> Interval:
        return self._replace(low=self.low / factor, high=self.high * factor)


def compare(one: Interval, other: Interval) -> Order:
    # The smaller side is evidence only if it ran for as long as the larger needs to show.
    if one.low > other.high:
        return "above" if one.since <= other.until else "cannot tell"
    if one.high < other.low:
        return "below" if other.since <= one.until else "cannot tell"
    if math.inf in (one.high, other.high) or bool(one.low) != bool(other.low):
        return "cannot tell"
    return "alike"


class Quantity(NamedTuple):
    meter: Meter
    kind: str = "growth"  # as a finding's; or "peak", and its parts "held" and "step"

    @property
    def group(self) -> tuple[str, str, str]:
        """Quantities of one group may be the same bytes, or the same things."""
        row = row_of(self.meter)
        return row.resource, row.unit, self.kind


Growth = Mapping[Quantity, Interval]  # nothing is known of a quantity that it lacks
BLOCKS, HEAP = Quantity("blocks"), Quantity("heap")
ONE_OBJECT = {BLOCKS: 1, HEAP: 16}  # the least that one shows as


def quantity_of(finding: Finding) -> Quantity:
    return Quantity(finding.meter, finding.kind)


def growth_of(outcome: Outcome) -> Growth:
    """A finding's interval, and from 0 to the reach on every other meter that could see."""
    growth = {}
    if outcome.verdict in ("clean", "leak"):
        for meter, reach in outcome.reach.items():
            growth[Quantity(meter)] = Interval(0, reach, until=outcome.steps)
        for meter in (*outcome.reach, *(finding.meter for finding in outcome.findings)):
            growth[Quantity(meter, "uncollected")] = Interval(0, 0, until=outcome.steps)
        growth.update({quantity_of(f): _interval(f, outcome) for f in outcome.findings})
    return growth


def _interval(finding: Finding, outcome: Outcome) -> Interval:
    interval = Interval(finding.low, finding.high, since=finding.onset, until=outcome.steps)
    if finding.kind == "uncollected":  # its rate depends on when the collector happens to run
        return interval.widened(math.sqrt(PADDING))
    return interval.widened(1 + ROUNDING) if finding.unit == "bytes" else interval


def slopes(outcome: Outcome, meter: Meter) -> list[tuple[int, int, float]]:
    """Each stored reading after the first: its step, its value, and the later half's rate to it."""
    curve = next((curve for curve in outcome.curves if curve.meter == meter), None)
    readings = list(zip(curve.steps, curve.values)) if curve else []
    pairs = ((readings[end // 2], readings[end]) for end in range(1, len(readings)))
    return [(b, high, (high - low) / max(1, b - a)) for (a, low), (b, high) in pairs]


def across(runs: Sequence[Growth]) -> Growth:
    """What several runs of one thing show, with as much again around it as they differ by."""
    quantities = dict.fromkeys(quantity for run in runs for quantity in run)
    return {q: _joined([run[q] for run in runs if q in run]) for q in quantities}


def _joined(runs: Sequence[Interval]) -> Interval:
    """A leak stays one, however its rates differ, and though some runs did not show it."""
    leaks = [run for run in runs if run.low]
    lows, highs, sinces, untils = zip(*(leaks or runs))
    spread = max(0, max(lows) - min(highs))
    low = min(lows) * (1 - spread / max(lows)) if spread else min(lows)
    # If it comes and goes, no number of steps is enough for it to show.
    fickle = any(compare(leak, run) == "above" for leak in leaks for run in runs if not run.low)
    return Interval(low, max(highs) + spread, math.inf if fickle else max(sinces), max(untils))


def growth_over(runs: Iterable[Outcome]) -> Growth:
    return across([growth_of(run) for run in runs])


def allowance(up_to: Mapping[Meter, float], meters: Collection[Meter] = METERS) -> Growth:
    """What a known leak's `up-to` allows where these meters grow. It excuses no other resource."""

    def limit(meter: Meter) -> float:
        row = row_of(meter)
        named = [each for each in up_to if row_of(each).resource == row.resource]
        alike = [PADDING * up_to[each] for each in named if row_of(each).unit == row.unit]
        if meter == "references" and limit("heap") < math.inf:
            alike += [limit("heap") / POINTER]
        # A size says nothing of the count, nor a count of the size of what it has counted.
        free = any(row.unit == "count" or each in meters for each in named)
        return up_to.get(meter, max(alike, default=math.inf if free else 0))

    kinds = ("growth", "uncollected")
    return {Quantity(meter, kind): Interval(0, limit(meter)) for meter in meters for kind in kinds}


def differences(one: Growth, other: Growth) -> dict[Quantity, Order]:
    """How `one` stands to `other` in each quantity that leaks in either, but for mere echoes."""
    both = {q: (one.get(q, Interval()), other.get(q, Interval())) for q in {**one, **other}}
    pairs = {q: pair for q, pair in both.items() if pair[0].low or pair[1].low}
    orders = {quantity: compare(*pair) for quantity, pair in pairs.items()}
    if orders.get(BLOCKS) == "alike" and HEAP in pairs:
        orders[HEAP] = compare(*map(_with_lost_blocks, pairs[HEAP]))

    def is_echo(quantity: Quantity) -> bool:
        """Whether it lags or cannot tell, and shows no more than a meter with a firm answer."""
        unsure = orders[quantity] == "cannot tell"
        firm = [
            q
            for q, found in orders.items()
            if found != "cannot tell" and (unsure or not row_of(q.meter).lags)
        ]
        return (unsure or row_of(quantity.meter).lags) and all(
            not ours.low or any(_accounts_for(q, pairs[q][side], quantity, ours) for q in firm)
            for side, ours in enumerate(pairs[quantity])
        )

    orders = {quantity: found for quantity, found in orders.items() if not is_echo(quantity)}
    # Bytes that have left one meter and come to another are the same leak.
    came = [q for q, found in orders.items() if found == "above" and not pairs[q][1].low]
    left = [q for q, found in orders.items() if found == "below" and not pairs[q][0].low]
    for new in came:
        if olds := [old for old in left if old.group == new.group]:
            old = max(olds, key=lambda each: pairs[each][1].high)
            orders[new] = orders[old] = compare(pairs[new][0].widened(PADDING), pairs[old][1])
    return orders


def _with_lost_blocks(heap: Interval) -> Interval:
    """They are bytes too, which a short run need not show. A noisy one may hide far more."""
    is_quiet = heap.high * heap.until <= QUIET * row_of("heap").floor.total
    return heap._replace(low=heap.low or int(is_quiet))


def _accounts_for(quantity: Quantity, shown: Interval, other: Quantity, its: Interval) -> bool:
    """Whether one leak may be all of another: the same bytes, or the bytes of what it counts."""
    if quantity.group == other.group:
        return bool(shown.low) and its.low <= PADDING * shown.high
    resource, _, kind = other.group
    resource = HOST_MEMORY if other.meter == "references" else resource
    return bool(shown.low) and quantity.group == (resource, "bytes", kind)


def order(one: Growth, other: Growth) -> Order:
    """The gravest of the differences: more of one resource is not made good by less of another."""
    return _gravest(differences(one, other).values()) if one and other else "cannot tell"


def _gravest(found: Collection[Order]) -> Order:
    gravest: tuple[Order, ...] = ("above", "cannot tell", "below")
    return next((each for each in gravest if each in found), "alike")


def runs_needed(side: Sequence[Outcome], other: Sequence[Outcome]) -> int:
    """How often to measure one side before a difference from the other is believed.

    A leak is confirmed in a second process already, and a clean verdict is not.
    """
    leaks, other_leaks = (any(run.findings for run in runs) for runs in (side, other))
    return (RUNS if other_leaks else 1) if leaks else 2


def sees_one_object(one: Growth, other: Growth | None = None) -> bool:
    """Whether `one` rules out that each step loses one object more than `other`, or than none."""
    return any(
        one.get(quantity, Interval()).high < (other or {}).get(quantity, Interval()).low + size
        for quantity, size in ONE_OBJECT.items()
    )


class PeakChange(NamedTuple):
    meter: Meter
    kind: str  # "peak", or "step" for what a step needs on top of what is held
    order: Order
    before: float  # bytes
    after: float


def peaks_of(outcome: Outcome) -> Growth:
    """A result from before peaks has none, and so nothing is known of it."""
    if not outcome.peaks or outcome.verdict not in ("clean", "leak", "inconclusive"):
        return {}
    if any(finding.per_second is not None for finding in outcome.findings):
        return {}  # nothing but chance says at which step a leaking program is first read
    # A leak's peak leaves out the caches that fill later, and a clean one's may be all in those.
    since, until = (0, FIRST_STEPS) if outcome.findings else (FIRST_STEPS + 1, math.inf)
    unused = {meter: 0 for meter in outcome.reach if row_of(meter).peak_floor}
    parts = {"peak": {**unused, **outcome.peaks}, "held": outcome.held, "step": outcome.on_top}
    peaks = {
        Quantity(meter, kind): Interval(size, size, since, until)
        for kind, sizes in parts.items()
        for meter, size in sizes.items()
    }
    if (heap := peaks.get(Quantity("heap", "peak"))) and "heap" in outcome.held:
        in_steps = outcome.held["heap"] + outcome.on_top.get("heap", 0)
        low = min(heap.high, max(in_steps, heap.high - COMPILING))
        peaks[Quantity("heap", "peak")] = heap._replace(low=low)
    return peaks


def peak_changes(
    one: Sequence[Outcome], other: Sequence[Outcome], limit: float = PEAK_CHANGE
) -> list[PeakChange]:
    """Where all runs of `one` differ from all of `other` by over this share, the clearest first.

    What a step needs is held to the limit by itself too, or large imports would hide it.
    """
    ours, theirs = (_spans([peaks_of(run) for run in runs]) for runs in (one, other))
    changes = []
    for quantity in (q for q in ours if q in theirs and q.kind != "held"):
        rise, fall = _rise(quantity, ours, theirs, limit), _rise(quantity, theirs, ours, limit)
        now, before = ours[quantity], theirs[quantity]
        if rise:
            changes.append(PeakChange(*quantity, rise, before.high, now.high))
        elif fall:
            found: Order = "below" if fall == "above" else fall
            changes.append(PeakChange(*quantity, found, before.high, now.high))
    # The finest meter, the largest change on it, and the whole peak before its part.
    return sorted(changes, key=lambda c: (_floor(c.meter), c.kind, -abs(c.after - c.before)))


def peak_order(
    one: Sequence[Outcome], other: Sequence[Outcome], limit: float = PEAK_CHANGE
) -> Order:
    """The gravest of the changes. A meter that only one side could read leaves it open."""
    found = {change.order for change in peak_changes(one, other, limit)}
    ours, theirs = (
        {q.meter for run in runs for q in peaks_of(run) if not row_of(q.meter).optional}
        for runs in (one, other)
    )
    used = {meter for run in (*one, *other) for meter in run.peaks}
    if not (ours and theirs) or (ours ^ theirs) & used:
        found.add("cannot tell")
    return _gravest(found)


def _floor(meter: Meter) -> float:
    return row_of(meter).peak_floor or math.inf


def _spans(runs: Sequence[Growth]) -> Growth:
    """From the lowest of the runs to the highest."""
    spans: dict[Quantity, Interval] = {}
    for quantity, new in (pair for run in runs for pair in run.items()):
        low, high, since, until = zip(new, spans.get(quantity, new))
        spans[quantity] = Interval(min(low), max(high), min(since), max(until))
    return spans


def _rise(quantity: Quantity, one: Growth, other: Growth, limit: float) -> Order | None:
    before, held = other[quantity], quantity._replace(kind="held")
    allowed = before.high + max(limit * before.high, _floor(quantity.meter))
    if quantity.kind == "step" and held in one and held in other:
        # A buffer that was held, and is now made in each step, needs no more memory.
        allowed += max(0, other[held].low - one[held].high)
    if one[quantity].low <= allowed:
        return None
    return compare(one[quantity], before._replace(high=allowed))
