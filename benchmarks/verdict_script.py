"""A scenario made of numbers, for the simulation and the tests: no process runs."""

import math
import random
from collections import deque
from collections.abc import Callable

from leakmatrix.model.meters import GIB
from leakmatrix.model.protocol import Job
from leakmatrix.probe.verdict.examination import Examination
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.numbers import BUDGET, LONGEST
from leakmatrix.probe.verdict.plan import Plan, full_plan, quick_plan

Level = Callable[[int], float | None]  # by the step, asked in order; None is no reading
FULL = full_plan(BUDGET, Job.must_see)
QUICK = quick_plan(BUDGET, Job.must_see)
SAMPLE_SECONDS = 0.0003


class Script:
    """Each meter is a function of the step, and a step takes `cost` seconds."""

    own_heap, found_garbage = 0, False
    all_seconds = 0  # of every script, for the ablation

    def __init__(self, *, cost=20e-6, limit=4 * GIB, timeout=Job.timeout, **meters: Level):
        self.meters = {"heap": lambda n: 0} | {k.replace("_", "-"): v for k, v in meters.items()}
        self.cost, self.limit, self.timeout = cost, limit, timeout
        self.step = self.now = 0

    def advance(self, *counts):
        self.step += sum(counts)
        seconds = sum(counts) * self.cost + SAMPLE_SECONDS
        self.now, Script.all_seconds = self.now + seconds, Script.all_seconds + seconds
        levels = {meter: level(self.step) for meter, level in self.meters.items()}
        return {meter: round(level) for meter, level in levels.items() if level is not None}

    def pause(self, seconds):
        self.now += seconds
        return self.advance(0)

    def unfreeze(self):
        pass

    def filling(self):
        return []

    def clock(self):
        return self.now

    def must_stop(self, reading, rise):
        if any(value + 2 * rise[meter] > self.limit for meter, value in reading.items()):
            return "limit"
        return "time" if self.now + 3 * self.cost > self.timeout else None


def judge(start: Callable[[], Script], plan: Plan = FULL, confirm: bool = True) -> Judgement:
    """As the probe judges a scenario, or without `confirm` a control."""
    if not confirm:
        return Examination(start(), plan, expected=lambda findings: True).judge()
    judgement, full = Examination(start(), plan).judge(), FULL if plan.quick else plan
    if judgement.findings:
        second = start()
        second.timeout += LONGEST * (second.timeout == Job.timeout)
        return Examination(second, full, judgement).judge()
    return judge(start) if plan.quick and judgement.verdict == "inconclusive" else judgement


def last_entries(rng: random.Random, count: int, least: int, most: int) -> Level:
    """A full cache or a ring, whose entries have random sizes."""
    entries = deque((rng.uniform(least, most) for _ in range(count)), count)
    at = 0

    def level(step):
        nonlocal at
        entries.extend(
            [least + (most - least) * rng.random() for _ in range(min(step - at, count))]
        )
        at = step
        return sum(entries)

    return level


def drift(rng: random.Random, size: float, memory: int) -> Level:
    """A bounded AR(1), which forgets over `memory` steps."""
    value, at = rng.gauss(0, size), 0

    def level(step):
        nonlocal value, at
        kept = math.exp((at - step) / memory)
        value, at = kept * value + rng.gauss(0, size * math.sqrt(1 - kept**2)), step
        return value

    return level


def events(rng: random.Random, chance: float) -> Level:
    """How often so far a thing has happened that each step does with this chance."""
    count, due = -1, 0

    def level(step):
        nonlocal count, due
        while due <= step:
            count, due = count + 1, due + 1 + int(math.log1p(-rng.random()) / math.log1p(-chance))
        return count

    return level
