"""One meter's readings, and the bounds on their rate of growth. See docs/method.md."""

from __future__ import annotations

import math
from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from leakmatrix.model.meters import Floor
from leakmatrix.probe.verdict.numbers import BLOCKS, CONFIDENCE, DRIFT, FEWEST_BLOCKS


class Trend(NamedTuple):
    start: float  # the step from which it was fitted
    slope: float
    intercept: float
    margin: float  # the bounds are the slope less and plus this, under any of the kinds of noise
    scatter: float  # the slope's plain standard error, too small under drift: it decides nothing
    rates: tuple[float, ...] = ()  # from each block to the next


class Jump(NamedTuple):
    step: int
    size: int


def errors_for(count: int) -> float:
    """How many standard errors make the margin for so many rises: Student's t, in closed form."""
    freedom = count - 1
    return DRIFT * math.sqrt(
        freedom * math.expm1(CONFIDENCE**2 * (freedom - 1.5) / (freedom - 1) ** 2)
    )


class Series:
    """Readings, and the steps after which they were taken."""

    def __init__(self, steps: list[int], values: list[int]) -> None:
        self.steps, self.values = steps, values

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def width(self) -> int:
        return self.steps[-1] - self.steps[0]

    @property
    def grown(self) -> int:
        return self.values[-1] - self.values[0]

    @property
    def is_constant(self) -> bool:
        return min(self.values) == max(self.values)

    @property
    def climb(self) -> int:
        """The largest rise from any reading to a later one."""
        return max(value - low for value, low in zip(self.values, accumulate(self.values, min)))

    def between(self, start: float, end: float = math.inf) -> Series:
        low, high = bisect_left(self.steps, start), bisect_left(self.steps, end)
        return Series(self.steps[low:high], self.values[low:high])

    def rate_between(self, start: float, end: float) -> float:
        """From the last reading before `start` to the first after `end`."""
        last = min(bisect_left(self.steps, end), len(self) - 1)
        first = max(0, min(bisect_left(self.steps, start), last) - 1)
        return (self.values[last] - self.values[first]) / max(
            1, self.steps[last] - self.steps[first]
        )

    def onset(self, rate: float) -> int:
        """The step from which on every run would have ended on half this rate or more."""
        steps, values = self.steps, self.values
        for end in range(len(steps) - 2, 0, -1):
            start = min(end - 1, bisect_left(steps, steps[end] / 2))
            if values[end] - values[start] < rate / 2 * (steps[end] - steps[start]):
                return steps[end + 1]
        return steps[1]

    def least_rate(self, floor: Floor) -> float:
        return max(floor.total / self.width, floor.per_step)

    def blocks(self) -> tuple[list[float], list[float]]:
        """The mean step and the mean reading of each of some equal stretches."""
        steps, values, width = self.steps, self.values, (self.width + 1) / BLOCKS
        edges = sorted({bisect_left(steps, steps[0] + width * i) for i in range(BLOCKS + 1)})
        spans = list(zip(edges, edges[1:]))
        return (
            [sum(steps[low:high]) / (high - low) for low, high in spans],
            [sum(values[low:high]) / (high - low) for low, high in spans],
        )

    def trend(self) -> Trend | None:
        """A line through the block means; None for too few of them.

        The margin comes from how the rises between blocks differ, and not from the distances to
        the line. A wandering level and a rare jump both lie close to some line, but neither
        rises evenly.
        """
        xs, ys = self.blocks() if self.steps else ([], [])
        count = len(xs)
        if count < FEWEST_BLOCKS:
            return None
        x_mean, y_mean = sum(xs) / count, sum(ys) / count
        spread = sum((x - x_mean) ** 2 for x in xs)
        slope = sum((x - x_mean) * (y - y_mean) for x, y in zip(xs, ys)) / spread
        distances = [y - y_mean - slope * (x - x_mean) for x, y in zip(xs, ys)]
        uneven = sum((after - before) ** 2 for before, after in zip(distances, distances[1:]))
        error = math.sqrt(uneven * (count - 1) / (count - 2)) / (xs[-1] - xs[0])
        return Trend(
            self.steps[0],
            slope,
            y_mean - slope * x_mean,
            errors_for(count - 1) * error,
            math.sqrt(sum(distance**2 for distance in distances) / (count - 2) / spread),
            tuple((ys[i] - ys[i - 1]) / (xs[i] - xs[i - 1]) for i in range(1, count)),
        )

    def jumps(self, floor: Floor) -> list[Jump]:
        """Rises to a level that is never given up, apart from those of a steady climb."""
        highest = accumulate(self.values, max)
        lowest = list(accumulate(reversed(self.values), min))[::-1]
        rises = [after - before for before, after in zip(highest, lowest[1:])]
        lasting = [rise > floor.total / 2 for rise in rises]
        return [
            Jump(self.steps[i + 1], rise)
            for i, rise in enumerate(rises)
            if lasting[i] and sum(lasting[max(0, i - 2) : i + 3]) <= 2
        ]
