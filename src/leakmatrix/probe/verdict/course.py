"""Where one meter of a watched program is heading: up, nowhere, or it cannot be said.

Nobody collects garbage before these readings, and they fall wherever the program is. So they are
judged by their lows, which what is needed only for a while does not lift.
"""

from __future__ import annotations

import statistics
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from leakmatrix.model.meters import Floor
from leakmatrix.probe.verdict import bounds, numbers
from leakmatrix.probe.verdict.trend import Series, Trend

FINE, COARSE = 24, 6  # stretches of a window, each of which gives its lowest reading
PARTS = 8  # of the newer half, all of which must rise where the pace is uneven
# The share of its rate that growth must keep. A program's speed varies more than its rounds do.
KEPT_BY_ROUNDS, KEPT_BY_TIME = 0.8, 0.5
SMALL = 16  # times the floor: an uneven rise below that widens the reach, and is no reason to doubt
LONG = 30  # seconds of steady growth that make a leak, however much longer the run was


class Course(NamedTuple):
    shape: Literal["rising", "level", "unclear"]
    start: float  # the step from which on
    rate: float
    margin: float  # of a rising one's rate; else the most that it may grow per step
    trend: Trend | None = None


def lows(series: Series, count: int) -> Series:
    steps, values, width = series.steps, series.values, (series.width + 1) / count
    edges = sorted({bisect_left(steps, steps[0] + width * i) for i in range(count + 1)})
    lowest = [min(range(*span), key=values.__getitem__) for span in zip(edges, edges[1:])]
    return Series([steps[at] for at in lowest], [values[at] for at in lowest])


def course_of(series: Series, floor: Floor, seconds: float, *, by_rounds: bool) -> Course:
    """The steps start at 0, and took so many seconds."""
    end = series.steps[-1]
    if series.is_constant:
        return Course("level", end / 2, 0, 2 * floor.total / end)
    warm = lows(series.between(numbers.WARM_UP * end), 2 * FINE)
    troughs, tooth = _troughs(warm, floor)
    kept = KEPT_BY_ROUNDS if by_rounds else KEPT_BY_TIME
    for trend in _trends(series, floor, seconds, kept):
        if trend and _is_new_ground(warm, trend):
            late = _growth(series.between(3 / 4 * end), floor) if by_rounds else None
            if late and bounds.is_slower(trend, late):  # it began within the window
                trend = late
            return Course("rising", trend.start, trend.slope, trend.margin, trend)
    # Saw teeth that are too long for the lows to smooth may still stand on rising ground.
    lifts = [b - a > floor.total + tooth / 8 for a, b in zip(troughs.values, troughs.values[1:])]
    if len(lifts) >= 3 and all(lifts):
        rate = troughs.grown / troughs.width
        trend = Trend(troughs.steps[0], rate, troughs.values[0] - rate * troughs.steps[0], 0, 0)
        return Course("rising", trend.start, rate, rate / 4, trend)
    has_lifted = len(lifts) >= 2 and all(lifts[-2:])
    slack = tooth / 8 * (len(troughs) > 1)  # no reading falls on the very tip of a tooth
    if has_lifted or _may_go_on(series, warm, floor, slack):
        return _unclear(series, floor)
    return _level(series, floor, slack) or _unclear(series, floor)


def _trends(series: Series, floor: Floor, seconds: float, kept: float) -> Iterator[Trend | None]:
    end = series.steps[-1]
    yield _growth(series.between(end / 2), floor)
    yield _growth(series.between(numbers.WARM_UP * end), floor)
    yield _climb(series, floor, kept)
    if (stairs := bounds.stairs(series, floor)) and stairs.start < 3 / 4 * end:
        yield stairs if stairs.slope * end / 2 > floor.total else None
    share = 1 / 4  # a leak that starts late
    while share == 1 / 4 or share * seconds >= LONG:
        window, before = series.between((1 - share) * end), series.between((1 - 2 * share) * end)
        trend = _growth(window, floor) if len(window) > numbers.FEWEST_BLOCKS else None
        yield (
            None if bounds.is_slower(trend, before.between(0, (1 - share) * end).trend()) else trend
        )
        share /= 2


def _growth(window: Series, floor: Floor) -> Trend | None:
    if len(window) < numbers.FEWEST_BLOCKS:
        return None
    fine = lows(window, FINE)
    is_noisy = fine.values != sorted(fine.values)
    return bounds.growth(fine, 0, floor) or (
        bounds.growth(lows(window, COARSE), 0, floor) if is_noisy else None
    )


def _climb(series: Series, floor: Floor, kept: float) -> Trend | None:
    """Growth at an uneven pace: every part of the newer half rises, and the last ones keep up."""
    end = series.steps[-1]
    window, warm = series.between(end / 2), series.between(numbers.WARM_UP * end)
    if len(window) < 2 * PARTS or not (trend := lows(window, FINE).trend()):
        return None
    parts = lows(window, PARTS)
    edges = [*parts.steps, end]
    rates = [parts.rate_between(step + 1, step + 1) for step in parts.steps[:-1]]
    usual = max(trend.slope, (parts.values[-1] - min(warm.values)) / (edges[-2] - warm.steps[0]))
    last = min(window.between(edges[-2] + (end - edges[-2]) / 2).values) - parts.values[-1]
    if (
        len(parts) < PARTS - 1
        or trend.slope <= window.least_rate(floor)
        or min(rates) < usual * kept / 4
        or parts.rate_between(parts.steps[-5] + 1, end) < usual * kept
        or last <= 0
    ):
        return None
    return trend._replace(margin=min(trend.margin, numbers.WIDEST * trend.slope))


def _is_new_ground(warm: Series, trend: Trend) -> bool:
    """Else it is one more tooth of a saw, such as the outputs of the newest epoch."""
    earlier, later = warm.between(0, trend.start).values, warm.between(trend.start)
    if not earlier or len(later) < 2:
        return True
    return max(later.values[-3:]) - max(earlier) >= trend.slope * later.width / 2


def _troughs(low: Series, floor: Floor) -> tuple[Series, int]:
    """The readings that follow a large fall, and the height of the largest fall."""
    values = low.values
    tooth = max(top - value for top, value in zip(accumulate(values, max), values))
    least = max(tooth / 2, floor.total)
    found = [at for at in range(1, len(values)) if values[at - 1] - values[at] >= least]
    return Series([low.steps[at] for at in found], [values[at] for at in found]), tooth


def _may_go_on(series: Series, warm: Series, floor: Floor, slack: float) -> bool:
    """Whether it climbs to new heights at the very end, or has jumped again and again."""
    newest, values = warm.values[-4:], warm.values[:-3]
    rises = [after - before for before, after in zip(newest, newest[1:])]
    if values and rises and min(rises) > 0 and newest[-1] > max(values) + floor.total + slack:
        return True
    jumps = bounds.late_jumps(series, floor)
    return len(jumps) > 1 and jumps[-1].step > series.steps[-1] / 2


def _level(series: Series, floor: Floor, slack: float) -> Course | None:
    """Growth would lift both the lowest and the highest lows from one half to the next."""
    end = series.steps[-1]
    for start, pick in ((end / 2, min), (3 / 4 * end, max)):  # a cache may have filled late
        window = series.between(start)
        if len(window) < 4:
            continue
        low = lows(window, FINE)
        middle = low.steps[0] + low.width / 2
        first, second = low.between(0, middle).values, low.between(middle).values
        if not first:
            continue
        rise = pick(min(second) - min(first), max(second) - max(first))
        changes = [after - before for before, after in zip(low.values, low.values[1:])]
        usual = statistics.median(changes)
        noise = statistics.median(abs(each - usual) for each in changes)
        allowed = floor.total / 2 + max(noise, slack)
        if rise <= allowed:
            reach = (abs(rise) + 2 * allowed) / (window.width / 2)
            return Course("level", start, max(0, rise) / (window.width / 2), reach)
    return None


def _unclear(series: Series, floor: Floor) -> Course:
    start = series.steps[-1] / 2
    low = lows(series.between(start), FINE)
    rise = max(0, max(low.values[-3:]) - min(low.values))
    is_small = rise <= SMALL * floor.total and floor.total > SMALL  # but a count is never small
    return Course(
        "level" if is_small else "unclear", start, rise / start, 2 * (rise + floor.total) / start
    )
