"""What the searches inside a process say of its growth: who holds it, and whether that is meant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from leakmatrix.model.meters import Meter, unit_of
from leakmatrix.probe.verdict.course import Course
from leakmatrix.probe.verdict.loops import Axis
from leakmatrix.probe.verdict.timeline import Holder, Search, Timeline

MOST_OF_IT, MUCH_OF_IT = 0.6, 0.3
ALIKE = 6  # a search is about this growth if it saw no more than so many times more or less


class Cause(NamedTuple):
    kind: Literal["held", "plain", "bounded", "garbage", "native", "unknown"]
    holder: Holder | None = None
    items: float | None = None  # that the holder gains in a second


def cause_of(timeline: Timeline, axis: Axis, meter: Meter, course: Course) -> Cause:
    """The longest search that accounts for it decides: what comes and goes weighs least there."""
    searches = sorted(_about(timeline, axis, meter, course), key=lambda each: -each[1])
    for search, rise in searches if unit_of(meter) == "bytes" else ():
        holders = sorted(search.holders, key=lambda holder: -holder.size)
        meant = [holder for holder in holders if holder.is_plain or holder.bound]
        others = [each for each in holders if each not in meant and each.size < ALIKE * rise]
        others.sort(key=lambda holder: abs(math.log(holder.size / rise)))
        if sum(holder.size for holder in meant) >= MOST_OF_IT * rise:
            return _cause("bounded" if meant[0].bound else "plain", meant[0], axis, search)
        if others and sum(holder.size for holder in others) >= MUCH_OF_IT * rise:
            return _cause("held", others[0], axis, search)
        rest = search.rises.get(meter, search.rises["heap"]) - search.garbage
        if search.old_garbage >= rise / 2 or (search.garbage > 0 and rest <= MUCH_OF_IT * rise):
            return Cause("garbage" if search.collects else "native")
    # Python does not know the size of an image, a socket or a graph. It sees one more each round.
    for search, _ in searches:
        rounds = axis.step_at(search.at) - axis.step_at(search.since) if axis.loop else 0
        least = min(max(1, rounds / 20), 8)
        piling = [
            h for h in search.holders if not h.is_plain and (h.items >= least or h.has_graphs)
        ]
        if piling:
            holder = max(piling, key=lambda each: (each.has_graphs, not each.bound, each.size))
            return _cause("bounded" if holder.bound else "held", holder, axis, search)
    return Cause("native" if searches else "unknown")


def _cause(
    kind: Literal["held", "plain", "bounded"], holder: Holder, axis: Axis, search: Search
) -> Cause:
    steps = axis.step_at(search.at) - axis.step_at(search.since)
    pace = axis.loop.pace if axis.loop else 1000
    return Cause(kind, holder, holder.items / steps * pace)


def _about(
    timeline: Timeline, axis: Axis, meter: Meter, course: Course
) -> Iterator[tuple[Search, float]]:
    """Each search that was made during this growth, and how much that grew between its walks."""
    start = axis.time_at(course.start)
    alike = ALIKE if axis.loop else ALIKE**2  # counting and searching slow a program down
    for search in reversed(timeline.searches):
        expected = course.rate * (axis.step_at(search.at) - axis.step_at(search.since))
        seen = search.rises.get(meter, expected)
        if 0 < expected <= alike * seen and (search.at >= start or seen <= alike * expected):
            yield search, min(seen, expected)
