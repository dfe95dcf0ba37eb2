"""How far a run looks before each verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from leakmatrix.model.meters import Meter
from leakmatrix.probe.verdict import numbers

Span = tuple[float, float]  # so many steps or so many seconds, whichever comes first


class Horizon(NamedTuple):
    """A span, and others that the run must cover as well."""

    steps: float
    seconds: float
    also: tuple[Span, ...] = ()

    def reached(self, steps: int, seconds: float) -> bool:
        return (steps >= self.steps or seconds >= self.seconds) and all(
            steps >= most_steps or seconds >= most_seconds for most_steps, most_seconds in self.also
        )

    def plus(self, *spans: Span) -> Horizon:
        return self._replace(also=self.also + spans)


class Plan(NamedTuple):
    clean: Horizon
    suspicion: Horizon  # for growth that a second process will confirm
    leak: Horizon
    last: Horizon  # of the last look
    must_see: float  # the ceiling on a clean's reach, in bytes per step
    must_see_blocks: float = 1  # and in blocks: one lost object in each step
    quick: bool = False
    budget: float = numbers.BUDGET  # of a plan that counts only steps, for the look at its garbage
    stops_at_large: bool = True
    remedy: str = "raise the scenario's budget"  # for a run that ends undecided
    suspected: Mapping[Meter, float] = {}  # rates from another process, for a clean to rule out

    @property
    def is_exact(self) -> bool:
        return math.isinf(self.last.seconds)

    def further(self, *spans: Span) -> Plan:
        """The last look comes later still, so that what levels off by then can be clean."""
        later = [(numbers.LEVELLING * steps, numbers.LEVELLING * time) for steps, time in spans]
        return self._replace(leak=self.leak.plus(*spans), last=self.last.plus(*later))


def _horizon(steps: float, seconds: float, *also: Span) -> Horizon:
    return Horizon(steps, seconds, ((numbers.FEWEST_STEPS, math.inf), *also))


def _first_sight(steps: float, seconds: float) -> Horizon:
    return Horizon(
        numbers.FIRST_SIGHT * min(steps, numbers.HORIZON),
        numbers.FIRST_SIGHT * min(seconds, numbers.BUDGET),
        ((numbers.FEWEST_STEPS_TO_SUSPECT, math.inf),),
    )


def full_plan(budget: float, must_see: float) -> Plan:
    raised = budget > numbers.BUDGET  # whoever raised it wants it spent, however cheap the steps
    steps = math.inf if raised else numbers.HORIZON
    return Plan(
        _horizon(steps, budget, numbers.CHEAP),
        _first_sight(steps, budget),
        _horizon(steps, budget, numbers.CHEAP_WHEN_GROWING),
        _horizon(math.inf, numbers.PATIENCE * budget, (numbers.FEWEST_STEPS_TO_GIVE_UP, math.inf)),
        must_see,
        stops_at_large=not raised,
    )


def exact_plan(steps: int, must_see: float, budget: float = numbers.BUDGET) -> Plan:
    """The same steps in every cell, however long they take."""
    exact, early = Horizon(steps, math.inf), _first_sight(steps, math.inf)
    remedy = "raise the scenario's steps"
    return Plan(
        exact, early, exact, exact, must_see, budget=budget, stops_at_large=False, remedy=remedy
    )


def quick_plan(
    budget: float,
    must_see: float,
    start: float = 0,
    *,
    control: bool = False,
    test: bool = False,
    counts_blocks: bool = True,
) -> Plan:
    """`start` is the seconds that the process took to load. A control passes and fails nothing."""
    least, most = numbers.QUICK_SECONDS
    seconds = min(max(numbers.TEST_SECONDS if test else least, numbers.QUICK_START * start), most)
    short = _horizon(numbers.QUICK_STEPS, seconds)
    if not control:
        steps, usual = numbers.LATE_START
        lowered = budget < numbers.BUDGET
        short = short.plus((steps, numbers.LATE_START_SHARE * budget if lowered else usual))
    if test:
        short = short.plus(numbers.LATER_START)
    if not counts_blocks:
        short = short.plus(numbers.NO_BLOCKS)
    warm = short.plus(numbers.QUICK_WARM_UP)
    last = warm.plus(
        (math.inf, numbers.QUICK_PATIENCE * seconds), (numbers.FEWEST_STEPS_TO_GIVE_UP, math.inf)
    )
    remedy = "give it a full run, which takes more steps than a quick one"
    blocks = math.inf if control else 1
    return Plan(short, warm, short, last, must_see, blocks, quick=True, remedy=remedy)
