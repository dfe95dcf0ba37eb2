"""The verdict, a pure function of the samples. docs/method.md has the method on one page."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from leakmatrix.model.meters import Floor, Meter, Reading, row_of, unit_of
from leakmatrix.model.records import Curve, Finding
from leakmatrix.model.units import format_amount, format_bytes
from leakmatrix.probe.verdict import bounds, numbers
from leakmatrix.probe.verdict.findings import curves_of, findings_of, rounded
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.trend import Series, Trend

Stop = Literal["time", "limit"]  # why no more samples can be had


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["clean", "leak", "inconclusive"]
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    reach: dict[Meter, float] = field(default_factory=dict)
    curves: tuple[Curve, ...] = ()
    notes: tuple[str, ...] = ()
    steps: int = 0
    quick: bool = False
    peaks: Reading = field(default_factory=dict)  # these four as in an outcome
    held: Reading = field(default_factory=dict)
    on_top: Reading = field(default_factory=dict)
    sampled: tuple[Meter, ...] = ()

    def noting(self, *notes: str) -> Judgement:
        return replace(self, notes=(*self.notes, *notes))

    def withdrawn(self, reason: str) -> Judgement:
        return replace(self, verdict="inconclusive", reason=reason, findings=(), reach={})


class Look:
    """One look at the samples so far. It judges the newer half of them."""

    def __init__(self, samples: Samples, plan: Plan, stop: Stop | None = None) -> None:
        self._samples, self._plan, self._stop = samples, plan, stop
        self._end, self._spent = now = samples.end, samples.spent()
        self._is_last = bool(stop) or plan.last.reached(*now)
        self._overtime = self._is_last or self._spent >= plan.leak.seconds
        self._clean_is_due = self._is_last or plan.clean.reached(*now)
        self._leak_is_due = self._is_last or plan.leak.reached(*now)
        self._large = {  # the meters that have grown by too much to wait for the horizon
            meter: large
            for meter, series in samples.series.items()
            if (large := row_of(meter).large) and series.grown >= large
            if plan.stops_at_large and self._end >= numbers.FEWEST_STEPS
        }

    @property
    def due(self) -> tuple[bool, ...]:
        """Which verdicts could be given by now. A change in it is worth a look at once."""
        return self._is_last, self._clean_is_due, self._leak_is_due, bool(self._large)

    def judge(self) -> Judgement | None:
        """The verdict, or None for "go on"."""
        if self._stop == "time" and self._end < numbers.FEWEST_STEPS:
            return self._inconclusive(f"time ran out after {self._end} steps: raise the timeout")
        if (self._leak_is_due or self._large) and (leak := self._leak()):
            return leak
        if self._stop == "limit":
            return self._inconclusive(
                f"stopped near a limit after {self._end:,} steps, without steady growth"
            )
        return self._clean() if self._clean_is_due else None

    def _meters(self) -> dict[Meter, Series]:
        """All but those that were gone before the window."""
        series = self._samples.series
        return {meter: each for meter, each in series.items() if each.steps[-1] >= self._end / 2}

    def _leak(self) -> Judgement | None:
        meters = self._meters()
        trends = {m: trend for m in meters if (trend := self._growth(m, widely=self._overtime))}
        if not any(self._is_last or self._is_firm(*each) for each in trends.items()):
            return None
        if not self._leak_is_due and not any(  # a one-off jump is not steady growth
            trend.slope * self._end >= self._large[meter] / 2
            for meter, trend in trends.items()
            if meter in self._large
        ):
            return None
        # With the verdict settled, the slower meters are worth a wider view too.
        trends = {m: t for m in meters if (t := self._growth(m, widely=True))}
        # Lost blocks show before their bytes pass the heap's floor, and users ask for the bytes.
        if "blocks" in trends and "heap" in meters.keys() - trends.keys():
            heap = bounds.growth(meters["heap"], trends["blocks"].start, Floor(0))
            trends.update({"heap": heap} if heap else {})
        findings = findings_of(self._samples, trends)
        reach = {
            meter: rounded(most.total)
            for meter in meters
            if meter not in trends
            and (most := bounds.reach(meters[meter], self._end / 2, row_of(meter).floor))
        }
        return replace(self._judgement("leak", trends), findings=findings, reach=reach)

    def _growth(self, meter: Meter, *, widely: bool) -> Trend | None:
        series, floor, end = self._samples.series[meter], row_of(meter).floor, self._end
        if series.is_constant:
            return None
        trend = bounds.growth(series, end / 2, floor)
        if trend or not widely or bounds.is_flat(series, end / 2, floor, 0):
            return trend
        trend = bounds.growth(series, numbers.WARM_UP * end, floor) or bounds.stairs(series, floor)
        # A late start needs a narrower view, and so does a leak that ran into a limit.
        width = end / 4
        while self._is_last and not trend and width >= numbers.FEWEST_BLOCKS:
            trend = bounds.growth(series, end - width, floor)
            if bounds.is_slower(trend, series.between(end - 2 * width, end - width).trend()):
                return None
            width = width / 2 if self._stop == "limit" else 0
        return trend

    def _is_firm(self, meter: Meter, trend: Trend) -> bool:
        """Whether this growth ends the run, while there would be time to go on."""
        if row_of(meter).lags and self._end < numbers.HORIZON:
            return False
        if trend.margin > numbers.WIDEST * trend.slope:
            return False
        if trend.slope < numbers.PRECISION * trend.scatter and not self._overtime:
            return False
        before = self._samples.series[meter].between(trend.start / 2, trend.start)
        return not bounds.is_slower(trend, before.trend())

    def _clean(self) -> Judgement | None:
        found, rising = {}, []
        for meter, series in self._meters().items():
            if most := self._reach(meter, series):
                found[meter] = most
            elif self._is_last:
                rising.append(meter)
            else:
                return None
        doubt = self._why_undecided(rising) if rising else self._what_could_hide(found)
        if doubt:
            remedy = "raise the timeout" if self._stop else self._plan.remedy
            return self._inconclusive(f"{doubt}: {remedy}") if self._is_last else None
        reach = {meter: rounded(most.total) for meter, most in found.items()}
        return replace(self._judgement("clean", {}), reach=reach)

    def _reach(self, meter: Meter, series: Series) -> bounds.Reach | None:
        """None while the meter shows a sign of growth, or of something that would hide it."""
        floor, start, budget = row_of(meter).floor, self._end / 2, self._plan.clean.seconds
        early = not self._is_last and self._spent < numbers.EARLY * budget
        flat = bounds.is_flat(series, start, floor, numbers.FAINT_HINT if early else numbers.HINT)
        jumps = len(bounds.late_jumps(series, floor))
        if self._is_last:
            # A cache that filled late, or a one-off jump, leaves a quiet last quarter.
            if not flat and jumps <= 1:
                start = self._end * 3 / 4
                flat = bounds.is_flat(series, start, floor, numbers.FAINT_HINT)
        elif flat and (
            (self._spent < budget and bounds.has_sunk(series, start, floor))
            or (start < numbers.QUIET_STEPS and jumps)
            or (early and jumps > 1)
        ):
            return None
        return bounds.reach(series, start, floor) if flat else None

    def _what_could_hide(self, found: dict[Meter, bounds.Reach]) -> str | None:
        """A leak that a `clean` must rule out, and that these bounds do not."""
        plan = self._plan
        for meter, most in found.items():
            row = row_of(meter)
            # A coarse meter may have a floor above the ceiling, since a finer one watches there.
            if row.unit == "bytes" and (most.noise if row.coarse else most.total) > plan.must_see:
                why = f"which is over must-see ({format_bytes(plan.must_see)})"
            elif meter == "blocks" and plan.must_see_blocks <= most.total < self._worth_refining():
                why = "which is more than one lost object"
            elif (rate := plan.suspected.get(meter)) and most.noise >= rate:
                series = self._samples.series[meter].between(numbers.WARM_UP * self._end)
                if series.climb < numbers.REPEATED * rate * series.width:  # such as saw teeth
                    continue
                why = "and an earlier process showed growth within that"
            else:
                continue
            amount = format_amount(most.total, unit_of(meter))
            return f"{self._end:,} steps could hide {amount} {meter} per step, {why}"
        return None

    def _worth_refining(self) -> float:
        """A full run states a reach in blocks that all its time would not bring under one."""
        if self._plan.quick:
            return math.inf
        return 0 if self._is_last else self._plan.last.seconds / max(self._spent, 1e-6)

    def _why_undecided(self, meters: list[Meter]) -> str:
        def shape(meter: Meter) -> str:
            series = self._samples.series[meter]
            window = series.between(self._end / 2)
            if not window.trend():
                return "was read too few times"
            if len(bounds.late_jumps(series, row_of(meter).floor)) > 1:
                return "rose in jumps, too few to give a rate"
            if bounds.slows(window):
                return "grew ever more slowly, but had not levelled off"
            return "neither levelled off nor grew steadily"

        return f"in {self._end:,} steps, " + "; ".join(f"{m} {shape(m)}" for m in meters)

    def _inconclusive(self, reason: str) -> Judgement:
        return self._judgement("clean", {}).withdrawn(reason)

    def _judgement(
        self, verdict: Literal["clean", "leak"], trends: dict[Meter, Trend]
    ) -> Judgement:
        curves = curves_of(self._samples, trends)
        return Judgement(verdict, curves=curves, steps=self._end, quick=self._plan.quick)
