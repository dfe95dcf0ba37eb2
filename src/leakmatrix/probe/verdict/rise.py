"""One meter of a watched process: how it rises, who holds that, and whether it is meant."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from leakmatrix.model.meters import KIB, MIB, Floor, Meter, row_of, unit_of
from leakmatrix.model.units import format_amount, format_bytes
from leakmatrix.probe.verdict.course import course_of
from leakmatrix.probe.verdict.loops import Axis
from leakmatrix.probe.verdict.timeline import Holder, Search, Timeline

LEAST_IN_PYTHON = 64 * KIB  # the lines that wait in the buffer of stdout take less
WARMING = 1 / 200  # of the size of a process's code, for what its libraries go on caching
LEAST_COUNT = 4.5  # pools of threads and of connections vary by a few
ECHO = 3  # times the heap's growth may show on a coarse meter
MOST, MUCH, SOME = 0.6, 0.3, 0.1  # of a rise: what excuses it, names it, and is more than chance
ALIKE = 6  # a search is about this growth if it saw no more than so many times more or less
# A list of numbers is meant while it stays this small: an item, and a second's or the whole.
PLAIN_ITEM, PLAIN_SECOND, PLAIN_WHOLE = KIB, 256 * KIB, 8 * MIB
ONE_NUMBER, NUMBERS_WHOLE = 64, 64 * MIB  # bare numbers may take more in the whole


class Cause(NamedTuple):
    kind: Literal["held", "garbage", "native", "not searched"]
    holder: Holder | None = None


class Rise:
    def __init__(self, timeline: Timeline, axis: Axis, meter: Meter) -> None:
        self.meter, self._timeline, self._axis = meter, timeline, axis
        self.series, row = axis.series(meter), row_of(meter)
        self.floor = LEAST_COUNT if row.unit == "count" else row.floor.total
        if row.coarse:
            self.floor = row_of("resident").floor.total + axis.series("resident").values[-1] / 100
        elif meter == "heap" and timeline.is_python:
            self.floor = max(LEAST_IN_PYTHON, WARMING * timeline.code)
        by = "rounds" if axis.loop else "time"
        self.course = course_of(
            self.series, Floor(self.floor), axis.track.seconds, by, timeline.is_over
        )
        self.amount = self.course.rate * (axis.steps[-1] - self.course.start)

    @property
    def per_second(self) -> float:
        track = self._axis.track
        return self.amount / track.work(self._axis.time_at(self.course.start), track[-1].time)

    def is_echo(self) -> bool:
        """Whether a coarse meter shows no more than the heap's growth, or the allocator's moods."""
        heap = self._axis.series("heap").between(self.course.start)
        if self.course.shape == "unclear" and self.meter == "mapped":
            return True
        if not (row_of(self.meter).coarse and any(heap.values)):
            return False
        is_slight = self.course.shape == "unclear" and self.amount < self.series.values[-1] / 10
        return is_slight or self.amount <= ECHO * heap.grown

    @cached_property
    def excuse(self) -> str | None:
        """Why it is no leak: the program asks for it, or it ends by itself."""
        timeline, holder, start = self._timeline, self.cause.holder, self.course.start
        whole, rate = self.course.rate * self._axis.steps[-1], format_bytes(self.per_second)
        each = holder.size / max(1, holder.items) if holder else 0
        if self.cause.kind == "garbage" and whole < (row_of(self.meter).waiting or math.inf):
            return f"{format_bytes(whole)} of garbage waits for Python's collector"
        if holder and holder.bound:
            full, room = holder.bound * self._each(holder), timeline.room(self.meter)
            if not room or full - whole < room.left:
                limit = (
                    f"{holder.bound:,} items or about {format_amount(full, unit_of(self.meter))}"
                )
                return f"{holder.name} is still filling, up to {limit}"
        elif holder and holder.is_plain and each <= PLAIN_ITEM:
            has_ended = timeline.is_over and whole <= (
                NUMBERS_WHOLE if each <= ONE_NUMBER else PLAIN_WHOLE
            )
            if has_ended or self.per_second <= PLAIN_SECOND:
                return (
                    f"{holder.name}, {holder.what}, grows by {rate} a second, which seems intended"
                )
        # In native code this may as well be a pool of its own, which no agent can look into.
        if self.meter == "resident" and timeline.is_python:
            allocated = max(self._axis.series("heap").between(start).values)
            if self.amount <= 1.5 * (allocated - self.series.between(start).values[0]):
                return f"it fills memory that it allocated earlier, at {rate} a second"
        return None

    def _each(self, holder: Holder) -> float:
        """Of this meter, for an item. Python may not know an item's size."""
        rise = next(rise for search, rise in self._searches if holder in search.holders)
        return rise / max(1, holder.items)

    def may_be_plain(self) -> bool:
        """Whether it is as small as a list of numbers, and nobody has looked yet."""
        is_small = (
            self.course.rate <= PLAIN_ITEM if self._axis.loop else self.per_second <= PLAIN_SECOND
        )
        is_unknown = self._timeline.is_python and self.cause.kind == "not searched"
        return self.meter == "heap" and is_small and is_unknown

    @cached_property
    def cause(self) -> Cause:
        is_size = unit_of(self.meter) == "bytes"
        # What is filled and emptied in turn may match the rise once, but not in every search.
        matches = Counter(
            holder.name
            for search, rise in self._searches
            for holder in search.holders
            if MOST < holder.size / rise < 1 / MOST
        )
        for search, rise in self._searches if is_size else ():
            holders = sorted(search.holders, key=lambda each: (-matches[each.name], -each.size))
            meant = [each for each in holders if each.is_plain or each.bound]
            others = [each for each in holders if each not in meant and each.size < ALIKE * rise]
            if sum(each.size for each in meant) >= MOST * rise:
                return Cause("held", next(filter(self._always_gains, others), meant[0]))
            if sum(each.size for each in others) >= MUCH * rise:
                return Cause("held", others[0])
            if self._is_garbage(search, rise):
                return Cause("garbage" if search.collects else "native")
        # Python does not know the size of an image, a socket or a graph. It sees ever more of them.
        # A library that lists every thread or file is not what keeps them open.
        for search, _ in self._searches:
            rounds = self._steps_in(search) if self._axis.loop else 0
            piling = [
                each
                for each in search.holders
                if not each.is_plain and (is_size or not search.is_deep)
                if each.has_graphs or each.items >= min(max(1, rounds / 20), 8)
            ]
            if piling:
                return Cause("held", max(piling, key=lambda h: (h.has_graphs, not h.bound, h.size)))
        return Cause("native" if self._searches else "not searched")

    def _always_gains(self, holder: Holder) -> bool:
        """A smaller leak must not hide behind growth that is meant."""
        gains = [
            any(e.name == holder.name and e.size >= SOME * rise for e in search.holders)
            for search, rise in self._searches
        ]
        return len(gains) >= 3 and all(gains)

    def _is_garbage(self, search: Search, rise: float) -> bool:
        """It comes and goes, and may match one rise by chance. So it must match all growth yet."""
        rest = search.rises.get(self.meter, search.rises["heap"]) - search.garbage
        matches = search.old_garbage >= MOST * rise or (search.garbage > 0 and rest <= MUCH * rise)
        steps = max(0, self._axis.step_at(search.at))
        heap = self._axis.series("heap").between(0, steps + 1)
        return matches and search.all_garbage >= MUCH * min(steps * self.course.rate, heap.grown)

    @cached_property
    def _searches(self) -> list[tuple[Search, float]]:
        """The longest first, since what comes and goes weighs least there."""
        return sorted(self._during(), key=lambda each: -each[1])

    def _during(self) -> Iterator[tuple[Search, float]]:
        """Each search that was made during this growth, and how much that was between its walks."""
        start = self._axis.time_at(self.course.start)
        alike = ALIKE if self._axis.loop else ALIKE**2  # counting and searching slow a program down
        for search in self._timeline.searches:
            expected = self.course.rate * self._steps_in(search)
            seen = search.rises.get(self.meter, expected)
            if 0 < expected <= alike * seen and (search.at >= start or seen <= alike * expected):
                yield search, min(seen, expected)

    def _steps_in(self, search: Search) -> float:
        return self._axis.step_at(search.at) - self._axis.step_at(search.since)
