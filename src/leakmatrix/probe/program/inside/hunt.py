"""Decides when to search for a holder: only while memory keeps reaching new heights.

The process decides by itself, since a short program ends before the watcher could ask. A search
compares two walks. It takes in the program's own variables first, and the libraries' only if those
do not account for the growth. This runs from the start, so it imports only built-in modules.
"""

from __future__ import annotations

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class Host(Protocol):
        """What a hunt needs of the agent that runs it."""

        began: float
        lost: float
        is_driven: bool

        def send(self, message: dict[str, Any]) -> None: ...

        def aside(self, module: str, work: Callable[[Any], Any]) -> Any: ...


Levels = dict[str, int]

MIB = 1 << 20
RISE = {"heap": 10 << 10, "pool": 2 << 10, "resident": MIB, "fds": 2}  # that counts as one
CODE_SHARE = 1 / 1200  # on the heap, if that is more: a sixth of what verdict/rise.py overlooks
RISES_BEFORE, RISES_BETWEEN, RISES_COUNTED = 3, 2, 11  # the first walk, the second, and in all
AGAIN = 1.6  # times as long after its imports as the last search
PATIENCE = 30  # or times the cost of the last walk of that depth, if that is longer
SECONDS_A_MODULE = 0.003  # that two walks over everything take
MOST_CLIMBS = 64
SEARCH = "program.inside.search"


class Climb:
    """The readings from one place. Its lowest in each stretch of time may reach a new height."""

    def __init__(self, now: float, levels: Levels) -> None:
        self.began = self.rose = self._opened = now
        self.rises, self.pause = 0, 0.0  # the seconds between the last two
        self.first = self._marks = levels
        self._lows: Levels | None = None

    def note(self, now: float, levels: Levels, longest: float) -> int:
        """By how many bytes or descriptors it rose, if this reading ends a stretch."""
        lows = self._lows = {m: min(levels[m], (self._lows or levels)[m]) for m in RISE}
        if now - self._opened < min(longest, (now - self.began) / 16):
            return 0
        self._opened, self._lows = now, None
        least = {**RISE, "heap": max(RISE["heap"], CODE_SHARE * levels["code"])}
        risen = {m: low for m, low in lows.items() if low >= self._marks[m] + least[m]}
        rise = max((low - self._marks[m] for m, low in risen.items()), default=0)
        if risen:
            self.rises, self.pause, self.rose = self.rises + 1, now - self.rose, now
            self._marks = {**self._marks, **risen}
        elif now - self.rose > 3 * (self.rose - self.began) + 1:  # a leak may start below the top
            self.rises, self.rose, self._marks = 0, now, lows
        return rise


class Hunt:
    def __init__(self, agent: Host) -> None:
        self._agent = agent
        self._climbs: dict[int, Climb] = {}
        self._hunted: Climb | None = None
        self._walks: dict[bool, tuple[Any, float, Levels]] = {}  # the last of each depth
        self._is_second = self._is_deep = self._is_plain = False
        self._deep_from = 0  # the growth at which the libraries are worth another search
        self._not_before, self._imported = {False: 0.0, True: 0.0}, agent.began  # for each depth
        self._counted: Climb | None = None  # for whose sake rounds are counted at any cost
        self._rises_left, self._counted_for, self._since = 0, 0.0, 0.0

    def wants_rounds(self) -> bool:
        """A rate per round needs some rounds counted while memory grows."""
        now, climb = time.monotonic(), self._counted
        if climb:
            is_done = self._rises_left <= 0 and now - self._since > 0.1
            has_stopped = self._clock() - climb.rose > 3 * climb.pause + 0.1
            if is_done or has_stopped or self._is_plain or now - self._since > 30:
                self._counted, self._counted_for = None, self._counted_for + now - self._since
        return self._counted is not None

    def _clock(self) -> float:
        return time.monotonic() - self._agent.lost

    def note(self, place: int, levels: Levels, importing: bool) -> bool:
        """Take in a reading. Returns whether it shows a large rise."""
        now = self._clock()
        self._imported = now if importing else self._imported
        if importing and not place:
            self._climbs.pop(place, None)
            return False
        climb = self._climbs.pop(place) if place in self._climbs else Climb(now, levels)
        self._climbs[place] = climb  # as the newest
        if len(self._climbs) > MOST_CLIMBS:
            del self._climbs[next(iter(self._climbs))]
        if not (rise := climb.note(now, levels, 0.2 if self._hunted or self._counted else 30)):
            return False
        if self._counted and (place or climb is self._counted):
            self._counted, self._rises_left = climb, self._rises_left - 1
        hunted = self._hunted
        if hunted and hunted is not climb and now - hunted.rose > 4 * hunted.pause + 0.05:
            self._hunted = None  # that growth has stopped
            if True in self._walks:
                self._agent.aside(SEARCH, lambda _: self._walks.__delitem__(True))
        if climb is self._hunted and climb.rises >= RISES_BETWEEN:
            self._walk(levels)
        elif not self._hunted and climb.rises >= RISES_BEFORE and now >= self._not_before[False]:
            self._hunted = climb
            self._is_second = self._is_deep = self._is_plain = False
            if not self._counted and self._counted_for < 0.3 + 0.03 * (now - self._agent.began):
                self._counted, self._rises_left = climb, RISES_COUNTED
                self._since = time.monotonic()
            self._walk(levels)
        return rise >= MIB and climb.rises < RISES_COUNTED

    def finish(self, levels: Levels) -> None:
        if self._hunted and self._is_second and not self._is_deep:
            self._walk(levels)

    def _walk(self, levels: Levels) -> None:
        agent, climb, at = self._agent, self._hunted, time.monotonic()
        assert climb
        climb.rises, started = 0, time.thread_time()
        is_explained = agent.aside(SEARCH, lambda m: self._search(m, at, levels))
        self._is_second = not self._is_second and is_explained is not None
        if self._is_second:
            return
        now, cost = self._clock(), time.thread_time() - started
        age, again = now - agent.began, now + (AGAIN - 1) * (now - self._imported)
        self._not_before[self._is_deep] = max(again, now + PATIENCE * cost)
        grown = max(levels[meter] - climb.first[meter] for meter in ("heap", "pool", "resident"))
        allowed = 15 if grown > 64 * MIB or agent.is_driven else 2 + 0.02 * age
        affordable = SECONDS_A_MODULE * len(sys.modules) < allowed and now >= self._not_before[True]
        if is_explained is False and not self._is_deep and grown >= self._deep_from and affordable:
            self._is_deep = True
            return
        # Growth that even the libraries' variables do not account for is not in Python's objects.
        if self._is_deep and not is_explained:
            self._deep_from = 8 * grown
        self._hunted = None

    def _search(self, module: Any, at: float, levels: Levels) -> bool:
        """Whether what has grown since the last walk accounts for the rise.

        A search's first walk is compared with the last search's, across what comes and goes.
        """
        earlier, since, before = self._walks.pop(self._is_deep, (None, at, levels))
        survey, found = module.search(earlier, self._is_deep)
        if not (self._is_deep and self._is_second):  # that one is too large to keep
            self._walks[self._is_deep] = survey, at, levels
        rises = {meter: levels[meter] - before[meter] for meter in levels}
        if earlier:
            facts = {"since": since, "at": at, "rises": rises, "is_deep": self._is_deep}
            self._agent.send({"search": {**found, **facts}})
        holders, half = found["holders"], max(rises["heap"], rises["pool"], 1) / 2
        self._is_plain = sum(each["size"] for each in holders if each["is_plain"]) >= half
        held = sum(each["size"] for each in holders) + max(found["garbage"], found["old_garbage"])
        return held >= half or any(each["has_graphs"] and each["items"] for each in holders)
