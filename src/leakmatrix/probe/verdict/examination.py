"""All that is asked of one process, and what two processes say together."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from leakmatrix.model.meters import Reading
from leakmatrix.model.records import Finding
from leakmatrix.model.units import format_rate
from leakmatrix.probe.verdict import caches, numbers
from leakmatrix.probe.verdict.containers import weigh_containers
from leakmatrix.probe.verdict.findings import rounded
from leakmatrix.probe.verdict.garbage import with_garbage
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.sampling import Sampler
from leakmatrix.probe.verdict.source import Disturbed, Source, difference

Expected = Callable[[Sequence[Finding]], bool]  # whether such a leak would fail no run


class Examination:
    """One process. `suspicion` is the leak that an earlier one showed, for this one to confirm."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        suspicion: Judgement | None = None,
        expected: Expected | None = None,
    ) -> None:
        self._source, self._plan = source, plan
        self._suspicion, self._expected = suspicion, expected
        self._sampler = Sampler(source, seed=int(bool(suspicion)))
        self.samples = self._sampler.samples  # of the scenario just as it is written
        self._when_full: Reading = {}  # what the containers that still fill will hold
        if suspicion:
            rates = {f.meter: f.per_step for f in suspicion.findings[:1] if f.kind == "growth"}
            self._plan = plan._replace(suspected=rates)

    def judge(self) -> Judgement:
        plan = self._plan
        only_suspects = not (self._suspicion or self._expected)
        judgement = self._sampler.run(plan._replace(leak=plan.suspicion) if only_suspects else plan)
        if only_suspects and judgement.findings:
            return judgement
        judgement = self._past_caches(self._apart_from_containers(self._by_the_clock(judgement)))
        if judgement.findings and not self._sampler.stop and self._was_frozen_garbage(judgement):
            self._sampler = Sampler(self._source)
            judgement = self._past_caches(self._sampler.run(plan)).noting(*judgement.notes)
        if self._sampler.makes_garbage:
            judgement = with_garbage(judgement, self._source, self._sampler, plan)
        return self._with_suspicion(judgement, self._suspicion) if self._suspicion else judgement

    def to_come(self, judgement: Judgement) -> Reading | None:
        """What the samples' memory may rightly grow by. None if it has levelled off."""
        is_level = judgement.verdict == "clean" and self._sampler.samples is self.samples
        return None if is_level else self._when_full

    def _would_fail(self, judgement: Judgement) -> bool:
        """Whether this is a leak, and the last word on one that is not expected."""
        expected = self._expected and self._expected(judgement.findings)
        return bool(self._suspicion and judgement.findings and not expected)

    def _by_the_clock(self, judgement: Judgement) -> Judgement:
        """What grows in a pause too, as when a thread is still loading, gets the whole budget."""
        plan, sampler, seconds = self._plan, self._sampler, self.samples.times[-1]
        if not self._would_fail(judgement) or sampler.stop or plan.is_exact:
            return judgement
        first = judgement.findings[0]
        rise = difference(self._source.pause(numbers.PAUSE * seconds), sampler.reading)
        at_its_pace = first.per_step * numbers.PAUSE * judgement.steps
        if rise.get(first.meter, 0) <= numbers.REPEATED * at_its_pace:
            return judgement
        judgement = sampler.run(plan.further((math.inf, plan.leak.seconds)))
        note = "It grows with time, also while no step runs."
        return judgement.noting(note) if judgement.findings else judgement

    def _past_caches(self, judgement: Judgement) -> Judgement:
        plan, sampler, samples = self._plan, self._sampler, self._sampler.samples
        if plan.is_exact:
            return self._unless_timed(judgement)
        if plan.quick:
            return judgement
        for _ in range(2):  # past_caches has two stages
            if judgement.findings and not sampler.stop:
                plan = self._further(judgement)
                if not plan.leak.reached(samples.end, samples.spent()):
                    judgement = sampler.run(plan).noting(*judgement.notes)
        if self._would_fail(judgement):
            return caches.unless_cut_short(judgement, samples, timed_out=sampler.stop == "time")
        return judgement

    def _further(self, leak: Judgement) -> Plan:
        plan, sampler = self._plan, self._sampler
        if self._may_be_timed(leak):
            plan = plan.further((math.inf, numbers.TIMERS))
        return caches.past_caches(plan, leak, sampler.samples) if self._would_fail(leak) else plan

    def _may_be_timed(self, leak: Judgement) -> bool:
        return bool(self._sampler.reading.get("device")) and caches.is_on_the_host(leak)

    def _unless_timed(self, leak: Judgement) -> Judgement:
        """Exact steps may end before a card's runtime frees, which it does in a pause too."""
        sampler, is_short = self._sampler, self._sampler.samples.spent() < numbers.TIMERS
        if sampler.stop or not (is_short and self._would_fail(leak) and self._may_be_timed(leak)):
            return leak
        first = leak.findings[0]
        freed = difference(sampler.reading, self._source.pause(numbers.TIMERS)).get(first.meter, 0)
        if freed < numbers.REPEATED * first.per_step * leak.steps / 2:
            return leak
        return leak.withdrawn(
            f"{leak.steps:,} steps grew by {format_rate(first)}, and a pause gave much of it back: "
            f"leave out the scenario's steps, or raise them to last {numbers.TIMERS:g} s"
        )

    def _was_frozen_garbage(self, judgement: Judgement) -> bool:
        """A frozen object is never collected, and a dead one can hold an ever longer chain."""
        first, frozen = judgement.findings[0], self._source.advance(0)
        self._source.unfreeze()
        freed = difference(frozen, self._source.advance(0)).get(first.meter, 0)
        return freed > numbers.HELD * first.per_step * judgement.steps

    def _apart_from_containers(self, judgement: Judgement) -> Judgement:
        """Judge again with the bounded containers that still fill emptied before each sample."""
        source, sampler, samples = self._source, self._sampler, self._sampler.samples
        if judgement.verdict == "clean" or sampler.stop:
            return judgement
        gap = max(1, round(numbers.GAP * samples.end))
        old = weigh_containers(source, sampler, gap).holding_part_of(samples)
        if not old.held:
            return judgement
        notes = old.when_full(samples.end, gap)
        if too_much := old.too_much():
            sampler.stop = "limit"  # after the emptying, more samples would show only a fall
            return judgement.noting(*notes, f"By then that is about {too_much}: too much to pass.")
        self._when_full = old.full()
        try:
            young = weigh_containers(source, Sampler(source), gap)
            source.keep_empty()
            self._sampler = Sampler(source, widest=numbers.EMPTIED_GAP * samples.end)
            rest = self._sampler.run(self._plan)
        except Disturbed as failure:
            raise Disturbed(
                f"{' '.join(notes)} The step failed without the old entries ({failure}), so "
                "nothing else could be judged: fill the container in the set-up"
            ) from failure
        if rest.verdict == "clean" and not old.is_like(young):
            return judgement.noting(*notes).withdrawn(
                "the growth sits in a container with a bound, but its old and new entries differ "
                "in size, so they may grow without one: fill the container in the set-up"
            )
        return rest.noting(*notes, "The verdict is on everything else.")

    def _with_suspicion(self, judgement: Judgement, suspicion: Judgement) -> Judgement:
        """This process decides, unless it never showed what a full look at the first one did."""
        if judgement.findings or suspicion.quick or not suspicion.findings:
            findings = tuple(self._with_spread(each, suspicion) for each in judgement.findings)
            return replace(judgement, findings=findings)
        seen = suspicion.findings[0]
        series = self.samples.series.get(seen.meter)
        rise = series.climb if series else 0
        if seen.kind == "growth" and rise >= numbers.REPEATED * seen.low * suspicion.steps / 2:
            return judgement
        return judgement.withdrawn(
            f"one process showed {format_rate(seen)} over {suspicion.steps:,} steps, and a second "
            "did not: does the scenario depend on chance, or on what an earlier run left behind?"
        )

    def _with_spread(self, finding: Finding, suspicion: Judgement) -> Finding:
        """Widened by what the first process read differently, unless a warm-up explains that."""
        series = self.samples.series.get(finding.meter)
        for other in suspicion.findings:
            if series and (other.meter, other.kind) == (finding.meter, finding.kind):
                rates = finding.per_step, series.rate_between(suspicion.steps / 2, suspicion.steps)
                spread = min(max(0, other.low - rate, rate - other.high) for rate in rates)
                factor = (1 + spread / max(finding.per_step, other.per_step)) ** 2
                low, high = finding.low / factor, finding.high * factor
                return replace(finding, low=rounded(low), high=rounded(high))
        return finding
