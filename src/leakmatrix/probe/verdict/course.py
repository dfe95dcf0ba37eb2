"""Where one meter of a watched program is heading: up, nowhere, or it cannot be said.

Nobody collects garbage before these readings, and they fall wherever the program is. So they are
judged by their lows, which what is needed only for a while does not lift.
"""

from __future__ import annotations

import statistics
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from leakmatrix.model.meters import Floor
from leakmatrix.probe.verdict import bounds, numbers
from leakmatrix.probe.verdict.trend import Series, Trend

FINE, COARSE = 24, 6  # stretches of a window, each of which gives its lowest reading
PARTS = 8  # of the newer half, all of which must rise where the pace is uneven
# The share of its rate that growth must keep. A program's speed varies more than its rounds do.
KEPT = {"rounds": 0.8, "time": 0.5}
SMALL = 16  # times the floor: an uneven rise below that widens the reach, and is no reason to doubt
LONG = 30  # seconds of steady growth that make a leak, however much longer the run was


class Course(NamedTuple):
    shape: Literal["rising", "level", "unclear"]
    start: float  # the step from which on
    rate: float
    margin: float  # of a rising one's rate; else the most that it may grow per step
    intercept: float = 0


def lows(series: Series, count: int) -> Series:
    steps, values, width = series.steps, series.values, (series.width + 1) / count
    edges = sorted({bisect_left(steps, steps[0] + width * i) for i in range(count + 1)})
    lowest = [min(range(*span), key=values.__getitem__) for span in zip(edges, edges[1:])]
    return Series([steps[at] for at in lowest], [values[at] for at in lowest])


def course_of(series: Series, floor: Floor, seconds: float, by: str, is_over: bool) -> Course:
    """The steps start at 0 and took so many seconds. They go `by` rounds or by time."""
    end = series.steps[-1]
    if series.is_constant:
        return Course("level", end / 2, 0, 2 * floor.total / end)
    warm = lows(series.between(numbers.WARM_UP * end), 2 * FINE)
    troughs, tooth = _troughs(series.between(numbers.WARM_UP * end), floor)
    is_saw = len(troughs) >= numbers.FEWEST_BLOCKS and troughs.steps[-1] > 3 / 4 * end
    of_troughs = [_growth(troughs.between(start), floor) for start in (end / 2, 0) if is_saw]
    for trend in chain(of_troughs, _trends(series, floor, seconds, KEPT[by])):
        if trend and _is_new_ground(warm, trend):
            late = (
                _growth(series.between(3 / 4 * end), floor)
                if by == "rounds" and not is_saw
                else None
            )
            if late and bounds.is_slower(trend, late):  # it began within the window
                trend = late
            return Course("rising", trend.start, trend.slope, trend.margin, trend.intercept)
    # A few long saw teeth may still stand on rising ground.
    lifts = [b - a > floor.total + tooth / 8 for a, b in zip(troughs.values, troughs.values[1:])]
    if len(lifts) >= 3 and all(lifts):
        rate = troughs.grown / troughs.width
        start = troughs.steps[0]
        return Course("rising", start, rate, rate / 4, troughs.values[0] - rate * start)
    has_lifted = len(lifts) >= 2 and all(lifts[-2:])
    slack = tooth / 8 * (len(troughs) > 1)  # no reading falls on the very tip of a tooth
    if has_lifted or _may_go_on(series, warm, floor, slack):
        return _unclear(series, floor)
    # A cache may have filled late. With no rounds to go by, that takes a run which has ended.
    windows = (
        [(end / 2, min), (3 / 4 * end, max)] if by == "rounds" or is_over else [(end / 2, max)]
    )
    level = (_level(series.between(start), floor, slack, pick) for start, pick in windows)
    return next(filter(None, level), None) or _unclear(series, floor)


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
    rates = [parts.rate_between(step + 1, step + 1) for step in parts.steps[:-1]]
    so_far = (parts.values[-1] - min(warm.values)) / (parts.steps[-1] - warm.steps[0])
    least = kept * max(trend.slope, so_far)
    goes_on = min(window.between((parts.steps[-1] + end) / 2).values) > parts.values[-1]
    keeps_up = min(rates) >= least / 4 and statistics.fmean(rates[-PARTS // 2 :]) >= least
    if len(parts) >= PARTS - 1 and trend.slope > window.least_rate(floor) and goes_on and keeps_up:
        return trend._replace(margin=min(trend.margin, numbers.WIDEST * trend.slope))
    return None


def _is_new_ground(warm: Series, trend: Trend) -> bool:
    """Else it is one more tooth of a saw, such as the outputs of the newest epoch."""
    earlier, later = warm.between(0, trend.start).values, warm.between(trend.start)
    if not earlier or len(later) < 2:
        return True
    return max(later.values[-3:]) - max(earlier) >= trend.slope * later.width / 2


def _troughs(series: Series, floor: Floor) -> tuple[Series, int]:
    """The readings that follow a large fall, and the height of the largest fall."""
    values = series.values
    tooth = max(top - value for top, value in zip(accumulate(values, max), values))
    least = max(tooth / 2, floor.total)
    found = [at for at in range(1, len(values)) if values[at - 1] - values[at] >= least]
    return Series([series.steps[at] for at in found], [values[at] for at in found]), tooth


def _may_go_on(series: Series, warm: Series, floor: Floor, slack: float) -> bool:
    """Whether it climbs to new heights at the very end, or has risen again and again."""
    newest, values = warm.values[-4:], warm.values[:-3]
    rises = [after - before for before, after in zip(newest, newest[1:])]
    if values and rises and min(rises) > 0 and newest[-1] > max(values) + floor.total + slack:
        return True
    coarse = lows(warm, COARSE).values
    if len(coarse) == COARSE and all(b - a > floor.total for a, b in zip(coarse, coarse[1:])):
        return True
    jumps = bounds.late_jumps(series, floor)
    return len(jumps) > 1 and jumps[-1].step > series.steps[-1] / 2


def _level(
    window: Series, floor: Floor, slack: float, pick: Callable[[int, int], int]
) -> Course | None:
    """Growth would lift both the lowest and the highest lows from one half to the next."""
    if len(window) < 4:
        return None
    low = lows(window, FINE)
    middle, half = low.steps[0] + low.width / 2, window.width / 2
    first, second = low.between(0, middle).values, low.between(middle).values
    rise = pick(min(second) - min(first), max(second) - max(first))
    changes = [after - before for before, after in zip(low.values, low.values[1:])]
    usual = statistics.median(changes)
    allowed = floor.total / 2 + max(slack, statistics.median(abs(c - usual) for c in changes))
    if rise > allowed:
        return None
    wander = max(coarse := lows(window, 3).values) - min(coarse)
    most = abs(rise) + 2 * allowed + wander * (not slack)
    return Course("level", window.steps[0], max(0, rise) / half, most / half)


def _unclear(series: Series, floor: Floor) -> Course:
    start = series.steps[-1] / 2
    low = lows(series.between(start), FINE)
    rise = max(0, max(low.values[-3:]) - min(low.values))
    is_count = floor.total <= SMALL  # which is small only once it has come down again
    is_small = rise <= (0 if is_count else SMALL * floor.total)
    return Course(
        "level" if is_small else "unclear", start, rise / start, 2 * (rise + floor.total) / start
    )
