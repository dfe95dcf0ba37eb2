"""Runs a scenario's steps and samples its meters until there is a verdict."""

from __future__ import annotations

import math
import random

from leakmatrix.model.meters import Reading, row_of, unit_of
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.judgement import Judgement, Look, Stop
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.source import Exhausted, Source, difference


def _most_bytes(change: Reading) -> int:
    return max((size for meter, size in change.items() if unit_of(meter) == "bytes"), default=0)


class Sampler:
    def __init__(self, source: Source, seed: int = 0, widest: float = math.inf) -> None:
        self.samples = Samples()
        self.stop: Stop | None = None
        self._source, self._widest = source, widest
        self._random = random.Random(seed)
        self._freed: list[float] = []  # bytes per step that a collection freed, now and then
        self._garbage_at = self._noise_at = 0  # the steps after which each was last seen
        self._sample_seconds = self._stepping = 0.0  # for one sample; and for all the steps alone
        self._rise = 0.0  # bytes per step in the last gap
        self.reading = source.advance(1, 0)
        self._clock = source.clock()  # at the last sample
        self.samples.add(1, self.reading, 0)

    @property
    def makes_garbage(self) -> bool:
        """Once in the newer half of the run is enough, since it may come every so many steps."""
        return self._garbage_at > self.samples.end / 2

    def run(self, plan: Plan) -> Judgement:
        next_look = 0.0
        was_due: tuple[bool, ...] = ()
        while True:
            look = Look(self.samples, plan, self.stop)
            if look.due != was_due or self.samples.end >= next_look:
                if judgement := look.judge():
                    return judgement
                next_look, was_due = self.samples.end * numbers.LOOK_EVERY, look.due
            try:
                self.sample(self._gap(plan))
            except Exhausted:
                self.stop = "limit"
                last_word = Look(self.samples, plan, self.stop).judge()
                if last_word and last_word.verdict == "leak":
                    return last_word
                raise

    def sample(self, gap: int) -> None:
        source, before, step = self._source, self.reading, self.samples.end + gap
        freed, readings = 0, 1
        if source.found_garbage is None or len(self.samples.steps) % 4 == 1:
            uncollected, started = source.advance(gap), source.clock()
            self.reading = source.advance(0)
            self._sample_seconds, readings = source.clock() - started, 2
            change = difference(uncollected, self.reading)
            freed = _most_bytes({m: size for m, size in change.items() if row_of(m).waiting})
            self._freed.append(freed / gap)
        else:
            self.reading = source.advance(gap, 0)
        # Freed bytes are weaker evidence, as Python's collector also empties its lists of spares.
        unknown = source.found_garbage is None
        if source.found_garbage or (unknown and freed >= numbers.SOME_GARBAGE):
            self._garbage_at = step
        rise = difference(self.reading, before)
        self._rise = _most_bytes(rise) / gap
        if min(rise.values(), default=0) < -numbers.NOISE:
            self._noise_at = step
        took, self._clock = source.clock() - self._clock, source.clock()
        stepping = max(0, took - readings * self._sample_seconds)
        self._stepping += stepping
        charged = stepping if len(self.samples.steps) < numbers.FREE_SAMPLES else took
        self.samples.add(step, self.reading, self.samples.times[-1] + charged)
        # After a large rise the next gap is shorter, and so its rise is smaller.
        share = min(1, max(1, 2 * self._widest_gap()) / gap)
        self.stop = source.must_stop(self.reading, {m: round(share * rise[m]) for m in rise})

    def _widest_gap(self) -> float:
        return min(self._widest, numbers.GROWTH_BETWEEN_SAMPLES / max(self._rise, 1))

    def _gap(self, plan: Plan) -> int:
        """Steps to the next sample: a share of those run, at random so as to miss any rhythm."""
        end, seconds = self.samples.end, self._stepping
        per_second = end / max(seconds, 1e-6)
        gap = numbers.GAP * end
        soon = round(end / numbers.SPARSE_UNTIL), seconds / numbers.SPARSE_UNTIL
        if not (plan.clean.reached(*soon) or plan.leak.reached(*soon)):
            gap = numbers.SPARSE_GAP * end
        elif self._noise_at > end / 2:
            affordable = numbers.STEPS_OVER_SAMPLES * self._sample_seconds * per_second
            gap = min(gap, max(numbers.NOISY_GAP * end, affordable))
        gap = min(gap, self._widest_gap())
        if self.makes_garbage:
            most_steps, most_seconds = numbers.GARBAGE_GAP
            in_size = numbers.GROWTH_BETWEEN_SAMPLES / 4 / max([1, *self._freed[-8:]])
            gap = min(gap, most_steps, most_seconds * per_second, in_size)
        gap *= self._random.uniform(0.5, 1.5)
        # Landing on the horizon lets the cells of one row be judged over the same steps.
        if end < plan.clean.steps:
            gap = min(gap, plan.clean.steps - end)
        return max(1, round(gap))
