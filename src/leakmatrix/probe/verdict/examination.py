"""All that is asked of one process, and what two processes say together."""

from __future__ import annotations

from dataclasses import replace

from leakmatrix.model.meters import HOST_MEMORY, row_of
from leakmatrix.model.records import Finding
from leakmatrix.model.units import format_rate
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.containers import weigh_containers
from leakmatrix.probe.verdict.findings import rounded
from leakmatrix.probe.verdict.garbage import Check, uncollected
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.sampling import Sampler
from leakmatrix.probe.verdict.source import Disturbed, Measured, difference


class Examination:
    """One process, which is the `only`, the `first` or the `second`."""

    def __init__(self, source: Measured, plan: Plan, seed: int = 0) -> None:
        self._source, self._plan = source, plan
        self._sampler = Sampler(source, seed)
        self.samples = self._sampler.samples  # of the scenario just as it is written

    def only(self) -> Judgement:
        """Where a leak is expected, and would fail no run."""
        return self._conclude_alone(self._sampler.run(self._plan.unconfirmed()))

    def first(self) -> Judgement:
        """A leak is only a suspicion, for a second process to confirm."""
        judgement = self._sampler.run(self._plan.at_first_sight())
        return judgement if judgement.verdict == "leak" else self._conclude_alone(judgement)

    def second(self, suspicion: Judgement) -> Judgement:
        """The verdict that counts, unless this process never showed what the first one did."""
        rates = {
            each.meter: each.per_step for each in suspicion.findings[:1] if each.kind == "growth"
        }
        plan = self._plan._replace(suspected=rates)
        judgement = self._past_timers(self._sampler.run(plan), plan)
        if judgement.findings and not self._sampler.stop and self._follows_the_clock(judgement):
            judgement = self._sampler.run(plan.by_the_clock())
            if judgement.findings:
                judgement = judgement.noting("It grows with time, also while no step runs.")
        judgement = self._conclude(judgement, plan)
        if judgement.verdict == "leak" or not suspicion.findings:
            findings = tuple(self._with_spread(each, suspicion) for each in judgement.findings)
            return replace(judgement, findings=findings)
        seen = suspicion.findings[0]
        series = self.samples.series.get(seen.meter)
        rise = series.climb if series else 0
        if seen.kind == "growth" and rise >= numbers.REPEATED * seen.low * suspicion.steps / 2:
            return judgement
        reason = (
            f"one process showed {format_rate(seen)} over {suspicion.steps:,} steps, and a second "
            "did not: does the scenario depend on chance, or on what an earlier run left behind?"
        )
        return replace(judgement, verdict="inconclusive", reason=reason, reach={})

    def _with_spread(self, finding: Finding, suspicion: Judgement) -> Finding:
        """Widened by what the first process read differently, unless a warm-up explains that."""
        series = self.samples.series.get(finding.meter)
        for other in suspicion.findings:
            if series and (other.meter, other.kind) == (finding.meter, finding.kind):
                rates = finding.per_step, series.rate_between(suspicion.steps / 2, suspicion.steps)
                spread = min(max(0, other.low - rate, rate - other.high) for rate in rates)
                factor = 1 + spread / max(finding.per_step, other.per_step)
                low, high = finding.low / factor**2, finding.high * factor**2
                return replace(finding, low=rounded(low), high=rounded(high))
        return finding

    def _conclude_alone(self, judgement: Judgement) -> Judgement:
        plan = self._plan.unconfirmed()
        return self._conclude(self._past_timers(judgement, plan), plan)

    def _conclude(self, judgement: Judgement, plan: Plan) -> Judgement:
        source = self._source
        if judgement.findings and not self._sampler.stop and self._thaw_undoes(judgement):
            self._sampler = Sampler(source)
            judgement = self._sampler.run(plan)
        if judgement.verdict != "clean" and not self._sampler.stop:
            judgement = self._apart_from_containers(judgement, plan)
        return self._with_garbage(judgement, plan) if self._sampler.makes_garbage else judgement

    def _with_garbage(self, judgement: Judgement, plan: Plan) -> Judgement:
        """The samples hid whatever waits for the collector, so no clean stands without this."""
        sampler, decides = self._sampler, judgement.verdict == "clean"
        check = Check(stop=sampler.stop)
        if not sampler.stop:
            check = uncollected(self._source, sampler.samples, plan, decides=decides)
        if check.findings:
            findings = judgement.findings + check.findings
            return replace(judgement, verdict="leak", reason="", findings=findings)
        if check.finished or not decides:
            return judgement
        why = {
            "time": "time ran out: raise the timeout",
            "limit": "the run came near a limit",
            None: f"it was still piling up at the end: {plan.remedy}",
        }[check.stop]
        reason = f"how much garbage waits for the collector is not known, since {why}"
        return replace(judgement, verdict="inconclusive", reason=reason, reach={})

    def _past_timers(self, judgement: Judgement, plan: Plan) -> Judgement:
        """Go on where a card is in use, and nothing but host memory has grown."""
        sampler = self._sampler
        grown = {row_of(finding.meter).resource for finding in judgement.findings}
        if judgement.verdict == "clean" or sampler.stop or plan.is_exact:
            return judgement
        return (
            sampler.run(plan.past_timers())
            if sampler.reading.get("device") and grown <= {HOST_MEMORY}
            else judgement
        )

    def _follows_the_clock(self, judgement: Judgement) -> bool:
        """Whether it grows in a pause too, as when a thread is still loading in the background."""
        seconds, first = self.samples.times[-1], judgement.findings[0]
        if self._plan.is_exact or seconds > numbers.PAUSE_UNTIL * numbers.BUDGET:
            return False
        rise = difference(self._source.pause(numbers.PAUSE * seconds), self._sampler.reading)
        at_its_pace = first.per_step * numbers.PAUSE * judgement.steps
        return rise.get(first.meter, 0) > numbers.OWN_ACCORD * at_its_pace

    def _thaw_undoes(self, judgement: Judgement) -> bool:
        """A frozen object is never collected, and a dead one can hold an ever longer chain."""
        self._source.thaw()
        first = judgement.findings[0]
        freed = difference(self._sampler.reading, self._source.advance(0)).get(first.meter, 0)
        return freed > first.per_step * judgement.steps / 2

    def _apart_from_containers(self, judgement: Judgement, plan: Plan) -> Judgement:
        """Judge again with the bounded containers that still fill emptied before each sample."""
        source, samples = self._source, self._sampler.samples
        gap = max(1, round(numbers.GAP * samples.end))
        old = weigh_containers(source, gap).holding_part_of(samples)
        if not old.held:
            return judgement
        notes = old.when_full(samples.end + gap, gap)
        if too_much := old.too_much():
            return judgement.noting(*notes, f"By then that is about {too_much}: too much to pass.")
        try:
            young = weigh_containers(source, gap)
            source.keep_empty()
            self._sampler = Sampler(source, widest=numbers.EMPTIED_GAP * samples.end)
            rest = self._sampler.run(plan.unconfirmed())
        except Disturbed as failure:
            raise Disturbed(
                f"{' '.join(notes)} The step failed without the old entries ({failure}), so "
                "nothing else could be judged: fill the container in the set-up"
            ) from failure
        if rest.verdict == "clean" and not old.is_like(young):
            reason = (
                "the growth sits in a container with a bound, but its old and new entries differ "
                "in size, so they may grow without one: fill the container in the set-up"
            )
            return replace(
                judgement, verdict="inconclusive", reason=reason, findings=(), reach={}
            ).noting(*notes)
        return rest.noting(*notes, "The verdict is on everything else.")
