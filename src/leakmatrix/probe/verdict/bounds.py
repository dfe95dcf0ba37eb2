"""The two claims about one meter: it grows at least so fast, or at most so fast."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from leakmatrix.model.meters import Floor
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.trend import Jump, Series, Trend, errors_for


class Reach(NamedTuple):
    """The most that a meter can grow per step, in two parts."""

    noise: float
    floor: float

    @property
    def total(self) -> float:
        return self.noise + self.floor


def growth(series: Series, start: float, floor: Floor) -> Trend | None:
    """The trend from step `start` on, if its lower bound is above zero and it is not slowing."""
    window = series.between(start)
    trend = window.trend()
    if not trend or trend.slope <= max(trend.margin, window.least_rate(floor)):
        return None
    return None if slows(window) or _has_stalled(trend) else trend


def is_slower(later: Trend | None, earlier: Trend | None) -> bool:
    if not (later and earlier):
        return False
    doubt = numbers.HINT * math.hypot(later.scatter, earlier.scatter)
    return later.slope + doubt < numbers.KEPT * earlier.slope


def slows(window: Series) -> bool:
    middle = window.steps[0] + window.width / 2
    return is_slower(window.between(middle).trend(), window.between(0, middle).trend())


def _has_stalled(trend: Trend) -> bool:
    """Whether growth pauses for the first time at the very end, as when a cache has just filled."""
    return min(trend.rates[-2:]) < min(trend.rates[:-2]) - numbers.STALL * trend.slope


def stairs(series: Series, floor: Floor) -> Trend | None:
    """Growth in jumps too far apart for the blocks, each of which lasts as long as it is large.

    That is a pool which takes chunk after chunk, or a buffer that doubles whenever it is full.
    """
    jumps = series.jumps(floor)[-numbers.MOST_STAIRS :]
    if len(jumps) < numbers.FEWEST_STAIRS:
        return None
    first, last = jumps[0], jumps[-1]
    rates = [jump.size / (later.step - jump.step) for jump, later in zip(jumps, jumps[1:])]
    slope = sum(jump.size for jump in jumps[:-1]) / (last.step - first.step)
    scatter = statistics.stdev(rates) / math.sqrt(len(rates))
    margin = errors_for(len(rates)) * scatter
    overdue = series.steps[-1] - last.step > numbers.STAIR_OVERDUE * last.size / slope
    if overdue or slope <= max(margin, floor.per_step):
        return None
    level = series.between(first.step).values[0] - first.size
    return Trend(first.step, slope, level - slope * first.step, margin, scatter)


def late_jumps(series: Series, floor: Floor) -> list[Jump]:
    warm = numbers.WARM_UP * series.steps[-1]
    return [jump for jump in series.jumps(floor) if jump.step > warm]


def is_flat(series: Series, start: float, floor: Floor, hint: float) -> bool:
    """Whether it shows no sign of growth from `start` on."""
    window = series.between(start)
    trend = window.trend()
    if not trend or trend.slope > max(window.least_rate(floor), hint * trend.scatter):
        return False
    # A late start or a single stair bends the line, and the fit takes the bend for noise.
    count = max(3, len(window) // numbers.BLOCKS)
    rest, newest = window.values[:-count], window.values[-count:]
    reached = max(statistics.median_low(newest), newest[-1] - (max(rest) - min(rest)))
    level = reached - window.least_rate(floor) * window.width
    half = window.width / 2
    earlier = (series.between(start - half, start), series.between(start, start + half))
    return all(level <= max(part.values) for part in earlier if len(part))


def reach(series: Series, start: float, floor: Floor) -> Reach | None:
    """An upper bound on the growth from `start` on. None for too few readings."""
    window = series.between(start)
    if not (trend := window.trend()):
        return None
    # One jump is a one-off. What has jumped twice may do so again, and only missed this window.
    sizes = sorted(jump.size for jump in late_jumps(series, floor))
    unseen = numbers.UNSEEN_JUMPS * sizes[-2] / window.width if len(sizes) > 1 else 0
    noise = abs(trend.slope) + trend.margin + unseen  # a fall may hide a leak as fast as itself
    return Reach(noise, numbers.FLOOR_REACH * window.least_rate(floor))


def has_sunk(series: Series, start: float, floor: Floor) -> bool:
    """Whether it reaches new low ground. What is given back there hides any smaller leak."""
    lowest = min(series.between(start).blocks()[1])
    return lowest < min(series.between(start / 2, start).values, default=lowest) - floor.total
