"""Runs a scenario's steps and samples its meters until there is a verdict."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Protocol

from leakmatrix.probe.meters import Reading
from leakmatrix.probe.records import Finding, Meter
from leakmatrix.probe.verdict import (
    FLOORS,
    GIB,
    KIB,
    MIB,
    Judgement,
    Samples,
    Stop,
    is_due,
    judge,
    ranked,
)

# Memory that a collection can give back.
COLLECTABLE: tuple[Meter, ...] = ("device", "cl-bytes", "heap", "mapped")
PILE = 64 * MIB  # less than this, waiting for the collector, is ordinary garbage
NOTABLE_GARBAGE = 2 * KIB  # a step
# Left alone, garbage would raise resident memory in step with the gap between samples.
GARBAGE_BETWEEN_SAMPLES = 4 * MIB
GROWTH_BETWEEN_SAMPLES = 64 * MIB


class Exhausted(Exception):
    """The scenario died for want of memory, descriptors or threads."""


class Source(Protocol):
    """A scenario under measurement, real or scripted."""

    own_heap: int

    def advance(self, *counts: int) -> Reading:
        """Run so many steps (0 collects garbage), then read the meters."""

    def thaw(self) -> None: ...

    def clock(self) -> float: ...

    def must_stop(self, reading: Reading, rise: Reading, seconds: float) -> Stop | None:
        """Whether another such rise, or so many more seconds, could pass a limit."""


def _difference(after: Reading, before: Reading) -> Reading:
    return {meter: after[meter] - before[meter] for meter in after}


class Sampler:
    def __init__(self, source: Source, budget: float) -> None:
        self.samples = Samples()
        self._source, self._budget = source, budget
        self._random = random.Random(0)
        self._garbage: list[float] = []  # bytes a step that a collection freed, now and then

    def run(self) -> Judgement:
        judgement, last = self._sample()
        if judgement.verdict == "leak" and last:
            # A frozen object is never collected, and a dead one can hold an ever longer chain.
            self._source.thaw()
            first = judgement.findings[0]
            freed = last[first.meter] - self._source.advance(0)[first.meter]
            if freed > first.per_step * self.samples.steps[-1] / 2:
                self.samples = Samples()
                judgement, last = self._sample()
        if last and self._garbage_rate() >= NOTABLE_GARBAGE and (piles := self._piles()):
            findings = judgement.findings + ranked(piles)
            return replace(judgement, verdict="leak", reason="", findings=findings, reach={})
        return judgement

    def _sample(self) -> tuple[Judgement, Reading | None]:
        """The verdict on growth, and the last reading if the scenario can run further."""
        source, samples = self._source, self.samples
        reading = source.advance(1, 0)
        began, step, next_look = source.clock(), 1, 0.0
        samples.add(step, reading, 0)
        while True:
            gap, before, started = self._gap(), reading, source.clock()
            try:
                reading = self._advance(gap)
            except Exhausted:
                last_word = judge(samples, self._budget, "room")
                if last_word and last_word.verdict == "leak":
                    return last_word, None
                raise
            step += gap
            now = source.clock()
            samples.add(step, reading, now - began)
            stop = source.must_stop(reading, _difference(reading, before), now - started)
            if stop or (step >= next_look and is_due(samples, self._budget)):
                if judgement := judge(samples, self._budget, stop):
                    return judgement, None if stop else reading
                next_look = step * 1.1

    def _advance(self, gap: int) -> Reading:
        if len(self.samples.steps) % 8 != 1:
            return self._source.advance(gap, 0)
        uncollected, reading = self._source.advance(gap), self._source.advance(0)
        freed = _difference(uncollected, reading)
        self._garbage.append(max(freed.get(meter, 0) for meter in COLLECTABLE) / gap)
        return reading

    def _garbage_rate(self) -> float:
        recent = sorted(self._garbage[-8:])
        return recent[len(recent) * 2 // 3] if recent else 0

    def _gap(self) -> int:
        """Steps to the next sample: a share of those run, at random so as to miss any rhythm."""
        steps, heap = self.samples.steps, self.samples.values["heap"][-32:]
        gap = steps[-1] / 32
        if any(before - after > FLOORS["heap"].total for before, after in zip(heap, heap[1:])):
            gap = max(min(gap, 24), steps[-1] / 512)  # noise averages out over more samples
        if len(steps) > 1:
            rises = (values[-1] - values[-2] for values in self.samples.values.values())
            gap = min(gap, GROWTH_BETWEEN_SAMPLES * (steps[-1] - steps[-2]) / max(1, *rises))
        gap = min(gap, GARBAGE_BETWEEN_SAMPLES / max(1, self._garbage_rate()))
        return max(1, round(gap * self._random.uniform(0.5, 1.5)))

    def _piles(self) -> list[Finding]:
        """Run with the collector left to itself, and see how much waits for it."""
        source, end = self._source, self.samples.steps[-1]
        source.thaw()
        start = reading = source.advance(0)
        peaks = dict(start)
        began, step = source.clock(), 0
        while step < end and source.clock() - began < self._budget / 2:
            gap, before, started = self._gap(), reading, source.clock()
            reading = source.advance(gap)
            step += gap
            peaks = {meter: max(peak, reading[meter]) for meter, peak in peaks.items()}
            stop = source.must_stop(reading, _difference(reading, before), source.clock() - started)
            if stop or max(_difference(peaks, start).values()) > GIB:
                break
        after = source.advance(0)
        rate, findings = round(self._garbage_rate()), []
        for meter in (meter for meter in COLLECTABLE if meter in after):
            usual = max(after[meter], *self.samples.series(meter).between(end / 2).values)
            peak = peaks[meter] - usual
            # One step's garbage is no pile, and Go's collector lets its own heap double.
            if peak >= max(PILE + 2 * source.own_heap, 3 * rate):
                findings.append(Finding(meter, rate, "bytes", rate, rate, "uncollected", peak))
        return findings
