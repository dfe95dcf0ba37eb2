"""What is known of one watched process. It takes bounded memory, however long that runs."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from leakmatrix.model.meters import Meter, Reading

LOOP, FUNCTION, LIBRARY_LOOP = range(3)  # what makes rounds, the most telling first
MOST_SAMPLES, MOST_LOOPS, MOST_SEARCHES = 600, 24, 12
KEPT_FIRST = 20  # samples, which are of single rounds
# Thinning leaves samples this share of the whole apart, or this share of their age if that is less.
SPACING, RECENT_SPACING = 1 / 128, 1 / 16
STEADY = 1 / 10  # of a loop's time goes to rounds about as long as the one before, at least


class Sample(NamedTuple):
    time: float  # seconds since the watching began
    reading: Reading  # a meter that is missing reads 0
    lost: float = 0  # the seconds for which our own work has held the process up
    cpu: float = 0  # the seconds that it has computed, where it tells
    rounds: int = 0


class Track(list[Sample]):
    """Samples that are thinned as they age. Of those close together the lowest stays."""

    def add(self, sample: Sample) -> None:
        if self and sample.time <= self[-1].time:
            return
        self.append(sample)
        if len(self) <= MOST_SAMPLES:
            return
        kept, until = self[:KEPT_FIRST], 0.0
        whole = SPACING * (sample.time - self[0].time)
        for each in self[KEPT_FIRST:]:
            if each.time >= until or each is sample:
                kept.append(each)
                until = each.time + min(whole, RECENT_SPACING * (sample.time - each.time))
            elif sum(each.reading.values()) < sum(kept[-1].reading.values()):
                kept[-1] = each
        self[:] = kept

    @property
    def seconds(self) -> float:
        return self[-1].time - self[0].time if self else 0

    def work(self, start: float, end: float) -> float:
        """The seconds between two times, but for those that our own work took."""
        lost = [round(1e6 * each.lost) for each in self]
        ours = (self.at(end, lost) - self.at(start, lost)) / 1e6
        return max(end - start - ours, (end - start) / 10, 1e-6)

    def at(self, time: float, values: list[int]) -> float:
        """Given a value for each sample, the one at this time."""
        after = min(max(1, bisect_left([each.time for each in self], time)), len(self) - 1)
        start, end = self[after - 1].time, self[after].time
        share = min(1, max(0, (time - start) / (end - start)))
        return values[after - 1] + share * (values[after] - values[after - 1])


@dataclass(eq=False)
class Loop:
    """A loop or a function, over one stretch in which none of its rounds went uncounted."""

    kind: int
    place: str  # train.py:12
    evenness: float = 1
    track: Track = field(default_factory=Track)  # at the ends of some of its rounds

    @property
    def is_steady(self) -> bool:
        return self.evenness >= STEADY

    @property
    def rounds(self) -> int:
        return self.track[-1].rounds

    @property
    def pace(self) -> float:
        """Rounds a second."""
        return (self.rounds - self.track[0].rounds) / self.track.seconds

    @property
    def span(self) -> tuple[float, float]:
        """With the round that ends at its first sample."""
        return self.track[0].time - 1 / self.pace, self.track[-1].time

    def rounds_at(self, time: float) -> float:
        rounds = [each.rounds for each in self.track]
        return self.track.at(time, rounds) if time >= self.track[0].time else 0


class Holder(NamedTuple):
    name: str
    what: str
    lines: tuple[str, ...]  # that store into it
    size: float  # gained, as far as Python knows
    items: float
    is_plain: bool = False  # a list of numbers, say
    has_graphs: bool = False
    bound: int | None = None  # the most items that it takes


class Search(NamedTuple):
    """What grew between two walks over a process's objects."""

    since: float
    at: float
    rises: Reading
    holders: tuple[Holder, ...] = ()
    garbage: float = 0  # bytes gained, if it is deep and so took in the libraries' objects
    old_garbage: float = 0  # the part that only a full collection frees
    collects: bool = True
    is_deep: bool = False
    all_garbage: float = 0  # at the second walk


class Room(NamedTuple):
    """How far a meter can still rise."""

    left: int
    whose: str  # "the card's memory"


@dataclass
class Timeline:
    name: str  # train.py
    pid: int = 0
    is_python: bool = False
    ready: float = 0  # when its imports were over
    code: int = 0  # resident bytes of files; more code has more to warm up
    is_busy: bool = False  # it has run so much Python that the counting of rounds had to pause
    is_over: bool = False
    finalized: float | None = None  # when Go's collector first ran many finalizers
    track: Track = field(default_factory=Track)
    loops: dict[int, Loop] = field(default_factory=dict)
    searches: deque[Search] = field(default_factory=lambda: deque(maxlen=MOST_SEARCHES))
    limits: dict[Meter, Room] = field(default_factory=dict)  # `left` is from a reading of 0

    @property
    def label(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.pid else self.name

    def add_round(self, key: int, loop: Loop, sample: Sample) -> None:
        known = self.loops.setdefault(key, loop)
        known.evenness = loop.evenness
        known.track.add(sample)
        if len(self.loops) > MOST_LOOPS:

            def worth(key: int) -> float:
                track = self.loops[key].track
                idle = sample.time - track[-1].time
                return (track.seconds + 0.01) / (idle + 0.01) / (1 + self.loops[key].kind)

            del self.loops[min(self.loops, key=worth)]

    def rounds_of(self, loop: Loop) -> int:
        """In all the stretches in which they were counted."""
        alike = (each for each in self.loops.values() if each.place == loop.place)
        return max(loop.rounds, sum(each.rounds for each in alike if each.kind == loop.kind))

    def room(self, meter: Meter) -> Room | None:
        limit = self.limits.get(meter)
        level = self.track[-1].reading.get(meter, 0)
        return limit and limit._replace(left=max(0, limit.left - level))
