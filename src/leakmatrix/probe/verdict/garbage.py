"""What waits for the collector, which sampling hides by collecting first."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace

from leakmatrix.model.meters import Meter, Reading, row_of, unit_of
from leakmatrix.model.records import Finding
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.findings import ranked, rounded
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.sampling import Sampler
from leakmatrix.probe.verdict.source import Source, difference
from leakmatrix.probe.verdict.trend import Series

CUT_SHORT = {"time": "time ran out: raise the timeout", "limit": "the run came near a limit"}


def _share(change: Reading) -> float:
    """The largest rise, as a share of the amount that makes a finding on its meter."""
    shares = (size / limit for meter, size in change.items() if (limit := row_of(meter).waiting))
    return max(shares, default=0)


def _attributable(reading: Reading, first: Reading) -> Reading:
    """Without the coarse meters while there are extra threads, whose stacks are no garbage."""
    busy = any(
        (row := row_of(meter)).unit == "count" and not row.waiting and rise > row.floor.total
        for meter, rise in difference(reading, first).items()
    )
    return {m: value for m, value in reading.items() if not (busy and row_of(m).coarse)}


def _on_course(steps: list[int], peaks: list[float], collected: int, most_steps: int) -> bool:
    """Whether the pile would be a finding by the last step, at the pace of its peaks.

    Garbage may come only once in half of the `collected` steps, so until then every step counts.
    """
    step = steps[-1]
    since = bisect_right(steps, step / 2) - 1 if step >= collected else 0
    pace = (peaks[-1] - peaks[since]) / (step - steps[since])
    return peaks[-1] + pace * (most_steps - step) >= 1


def _leave_alone(source: Source, plan: Plan, collected: int) -> tuple[Samples, str | None]:
    """Readings with the collector left to itself, and why they ended too soon if they did."""
    least = numbers.SECONDS_ALONE * min(plan.clean.seconds, plan.budget, numbers.BUDGET)
    most_steps = max(collected, numbers.FEWEST_STEPS_ALONE)
    source.unfreeze()
    samples, peaks = Samples(), [0.0]
    first = reading = source.advance(0)
    began = source.clock()
    samples.add(0, reading, 0)
    while True:
        gap, before = 1 + int(samples.end * numbers.GAP_ALONE), reading
        reading = source.advance(gap)
        stop = source.must_stop(reading, difference(reading, before))
        reading = _attributable(reading, first)
        pile, seconds = difference(reading, first), source.clock() - began
        peaks.append(max(peaks[-1], _share(pile)))
        samples.add(samples.end + gap, reading, seconds)
        has_course = samples.end >= numbers.FEWEST_STEPS_FOR_A_COURSE
        settled = peaks[-1] >= numbers.AMPLE or (
            has_course and not _on_course(samples.steps, peaks, collected, most_steps)
        )
        if (
            samples.end >= most_steps
            or max(pile.values()) > numbers.MOST_GARBAGE
            or (settled and seconds >= least)
        ):
            return samples, None
        if stop or (has_course and seconds >= plan.last.seconds):
            return samples, CUT_SHORT[
                stop
            ] if stop else f"it was still piling up at the end: {plan.remedy}"


def _first_climb(series: Series) -> float:
    """The rate at which the readings first went from a quarter of their top to three quarters."""
    steps, values = series.steps, series.values
    low, high = (
        next(i for i, value in enumerate(values) if value >= share * max(values) + rest * values[0])
        for share, rest in ((0.25, 0.75), (0.75, 0.25))
    )
    low = min(low, high - 1)
    return (values[high] - values[low]) / (steps[high] - steps[low])


def _finding(meter: Meter, alone: Series, usual: Series, after: int, extra: int) -> Finding | None:
    limit, top = row_of(meter).waiting, max(alone.values)
    rise = top - max([alone.values[0], *usual.values])
    if not limit or rise < limit + extra:
        return None
    rate = rounded(_first_climb(alone))
    # A finalizer that returns its buffer to a pool frees nothing. The sign is then a climb that
    # is no jump or two, and far quicker than under frequent collections.
    changes = sorted(later - value for value, later in zip(alone.values, alone.values[1:]))
    jumps = sum(changes[-2:]) + sum(min(0, change) for change in changes[:2])
    trend, (most_jumps, quicker) = usual.trend(), numbers.POOLED
    pooled = jumps < most_jumps * rise and rate > quicker * (trend.slope if trend else 0)
    peak = rise if pooled else min(rise, top - after)
    if peak < max(limit, numbers.FEWEST_STEPS_OF_GARBAGE * rate):
        return None
    return Finding(meter, rate, unit_of(meter), rate, rate, "uncollected", peak)


def with_garbage(judgement: Judgement, source: Source, sampler: Sampler, plan: Plan) -> Judgement:
    """Compare the run to one without forced collections. No `clean` stands without this."""
    collected, found = sampler.samples, []
    if sampler.stop:
        why: str | None = CUT_SHORT[sampler.stop]
    else:
        alone, why = _leave_alone(source, plan, collected.end)
        for meter, after in source.advance(0).items():
            if meter in alone.series and meter in collected.series:
                # Go's collector lets its own heap double.
                extra = 2 * source.own_heap if unit_of(meter) == "bytes" else 0
                usual = collected.series[meter].between(collected.end / 2)
                found.append(_finding(meter, alone.series[meter], usual, after, extra))
    if findings := ranked(filter(None, found)):
        return replace(judgement, verdict="leak", reason="", findings=judgement.findings + findings)
    if why and judgement.verdict == "clean":
        reason = f"how much garbage waits for the collector is not known, since {why}"
        return judgement.withdrawn(reason)
    return judgement
