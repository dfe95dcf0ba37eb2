"""Which of a process's loops to judge by, and whose rounds its growth follows."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from leakmatrix.model.meters import Meter
from leakmatrix.probe.verdict.timeline import LIBRARY_LOOP, Loop, Sample, Timeline, Track
from leakmatrix.probe.verdict.trend import Series

FEWEST_ROUNDS = 8
LAST_PART = 3 / 4  # of the run. A loop that ended before that was a phase, such as loading
LEAST_SHARE = 1 / 5
IDLE = 0.05  # of a core


class Axis(NamedTuple):
    """Samples, and how far the program had come at each: in rounds, or in milliseconds."""

    track: Track
    steps: list[int]  # from 0
    loop: Loop | None = None

    @property
    def pace(self) -> float:
        """Steps a second."""
        return self.loop.pace if self.loop else 1000

    @property
    def cpu(self) -> float:
        return self.track[-1].cpu - self.track[0].cpu

    def series(self, meter: Meter) -> Series:
        return Series(self.steps, [each.reading.get(meter, 0) for each in self.track])

    def step_at(self, time: float) -> float:
        """Beyond the samples, as if the pace had been the same."""
        inside = min(max(time, self.track[0].time), self.track[-1].time)
        beyond = (time - inside) * self.steps[-1] / self.track.seconds
        return self.track.at(inside, self.steps) + beyond

    def time_at(self, step: float) -> float:
        return next(each for each, at in zip(self.track, self.steps) if at >= step).time


def by_rounds(loop: Loop) -> Axis:
    return Axis(loop.track, [each.rounds - loop.track[0].rounds for each in loop.track], loop)


def by_time(timeline: Timeline) -> Axis:
    samples = [each for each in timeline.track if each.time >= timeline.ready]
    if timeline.is_over and samples:  # what it frees on its way out says nothing
        last = samples[-1].time - (samples[-1].time - samples[0].time) / 8
        top = max(reversed([each for each in samples if each.time >= last]), key=_memory)
        samples = [each for each in samples if each.time <= top.time]
    track, steps = Track(), [-1]
    for each in samples:
        step = round(1000 * (each.time - each.lost - samples[0].time + samples[0].lost))
        if step > steps[-1]:
            track.append(each)
            steps.append(step)
    return Axis(track, steps[1:])


def _memory(sample: Sample) -> int:
    return sample.reading.get("heap") or sample.reading.get("resident", 0)


def candidates(timeline: Timeline) -> list[Loop]:
    """The loops that ran until the end, or until the program fell idle. The outermost first."""
    loops = [loop for loop in timeline.loops.values() if len(loop.track) >= 2]
    if not loops:
        return []
    track = timeline.track
    long = max(loop.track.seconds for loop in loops)
    loops = [loop for loop in loops if loop.track.seconds >= long / 20]
    start, end = min(loop.track[0].time for loop in loops), track[-1].time
    last = max((loop.track[-1] for loop in loops), key=lambda sample: sample.time)
    if track[-1].cpu - last.cpu < IDLE * (end - last.time) or end - last.time < 0.1:
        end = last.time
    whole = track.work(start, end)
    found = [
        loop
        for loop in loops
        for first, final in [(loop.track[0].time, loop.track[-1].time + 1 / loop.pace)]
        if track.work(start, final) >= LAST_PART * whole
        and track.work(first, final) >= LEAST_SHARE * whole
    ]
    longest = max((loop.track.seconds + 2 / loop.pace for loop in found), default=0)
    found = [loop for loop in found if loop.track.seconds + 2 / loop.pace >= 0.6 * longest]
    return sorted(found, key=_rank)


def _rank(loop: Loop) -> tuple[bool, int, float]:
    return not loop.is_steady, loop.kind, loop.pace


def stretches_with(timeline: Timeline, meter: Meter, per_second: float) -> list[Loop]:
    """Where rounds were counted only at times: the loops of a stretch that shows this growth."""
    found = []
    for loop in timeline.loops.values() if timeline.is_busy else ():
        trend = by_rounds(loop).series(meter).trend() if len(loop.track) >= FEWEST_ROUNDS else None
        is_steady = trend and trend.slope > 3 * trend.scatter
        if trend and is_steady and 1 / 12 < trend.slope * loop.pace / per_second < 3:
            found.append(loop)
    best = max(found, key=lambda loop: (-loop.kind, loop.track.seconds), default=None)
    return [e for e in found if best and e.span[0] <= best.span[1] and best.span[0] <= e.span[1]]


def followed(loops: Sequence[Loop], meter: Meter) -> Loop:
    """The outermost of these, unless memory grows evenly through the rounds of one inside it."""
    chosen, *others = sorted(loops, key=_rank)
    for inner in others:
        # A library's loops are a part of the program's round, unless it has hardly any.
        is_part = inner.kind == LIBRARY_LOOP != chosen.kind and chosen.rounds >= FEWEST_ROUNDS
        if inner.is_steady and not is_part and _grows_within(chosen, inner, meter):
            chosen = inner
    return chosen


def _grows_within(outer: Loop, inner: Loop, meter: Meter) -> bool:
    series, most = by_rounds(inner).series(meter), inner.pace / outer.pace / 2
    pairs = zip(series.steps, series.steps[1:], series.values, series.values[1:])
    rates = [(high - low) / (end - start) for start, end, low, high in pairs if end - start <= most]
    whole = by_rounds(outer).series(meter)
    usual = whole.grown / whole.width * outer.pace / inner.pace
    if trend := whole.between(whole.width / 2).trend():
        usual = trend.slope * outer.pace / inner.pace
    return len(rates) >= 5 and usual > 0 and 0.6 < statistics.median(rates) / usual < 1.6
