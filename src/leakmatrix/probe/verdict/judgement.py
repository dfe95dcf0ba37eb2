"""The verdict, a pure function of the samples. docs/verdict.md has the method on one page."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from leakmatrix.model.meters import Meter, row_of, unit_of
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

    def noting(self, *notes: str) -> Judgement:
        return replace(self, notes=(*self.notes, *notes))


class Look:
    """One look at the samples so far."""

    def __init__(self, samples: Samples, plan: Plan, stop: Stop | None = None) -> None:
        self._samples, self._plan, self._stop = samples, plan, stop
        self._end, self._spent = now = samples.end, samples.spent()
        self._last = bool(stop) or plan.last.reached(*now)
        self._overtime = self._last or self._spent >= plan.leak.seconds
        self._clean_is_due = self._last or plan.clean.reached(*now)
        self._leak_is_due = self._last or plan.leak.reached(*now)
        self._small_leak_is_due = self._last or plan.small_leak.reached(*now)
        self._is_large = (
            plan.stops_at_large
            and self._end >= plan.leak.fewest
            and any(
                series.grown >= large
                for meter, series in samples.series.items()
                if (large := row_of(meter).large)
            )
        )

    @property
    def due(self) -> tuple[bool, ...]:
        """Which verdicts could be given by now. A change in it is worth a look at once."""
        leak = self._leak_is_due, self._small_leak_is_due, self._is_large
        return self._last, self._clean_is_due, *leak

    def judge(self) -> Judgement | None:
        """The verdict, or None for "go on"."""
        if self._stop == "time" and self._end < numbers.FEWEST_STEPS:
            return self._inconclusive(f"time ran out after {self._end} steps: raise the timeout")
        if (self._leak_is_due or self._is_large) and (trends := self._leaks()):
            return self._leak(trends)
        if self._stop == "limit":
            return self._inconclusive(
                f"stopped near a limit after {self._end:,} steps, without steady growth"
            )
        return self._clean() if self._clean_is_due else None

    def _leak(self, trends: dict[Meter, Trend]) -> Judgement:
        findings = findings_of(self._samples, trends)
        reach = {
            meter: rounded(most)
            for meter, series in self._meters().items()
            if all(finding.meter != meter for finding in findings)
            and (most := bounds.ceiling(series, row_of(meter).floor))
        }
        curves = curves_of(self._samples, trends)
        return Judgement("leak", findings=findings, reach=reach, curves=curves, steps=self._end)

    def _meters(self) -> dict[Meter, Series]:
        """All but those that were gone before the window."""
        series = self._samples.series
        return {meter: each for meter, each in series.items() if each.steps[-1] >= self._end / 2}

    def _leaks(self) -> dict[Meter, Trend]:
        meters = {m: series for m, series in self._meters().items() if len(set(series.values)) > 1}
        trends = {m: trend for m in meters if (trend := self._growth(m, self._overtime))}
        if not (self._last or any(self._convicts(*each) for each in trends.items())):
            return {}
        sizes = {m: min(trend.slope * self._end, meters[m].climb) for m, trend in trends.items()}
        if not self._is_ripe(sizes):
            return {}
        # With the verdict settled, the slower meters are worth a wider view too.
        return {m: trend for m in meters if (trend := trends.get(m) or self._growth(m, True))}

    def _is_ripe(self, grown: dict[Meter, float]) -> bool:
        """Whether growth of this size has been followed far enough. One-off jumps are not in it."""
        if self._is_large and any(
            size >= (row_of(m).large or math.inf) / 2 for m, size in grown.items()
        ):
            return True
        small = all(size < numbers.SMALL for m, size in grown.items() if unit_of(m) == "bytes")
        return self._leak_is_due and (self._small_leak_is_due or not small)

    def _growth(self, meter: Meter, widely: bool) -> Trend | None:
        series, floor, end = self._samples.series[meter], row_of(meter).floor, self._end
        trend = bounds.growth(series, end / 2, floor)
        if trend or not widely or bounds.upper_bound(series, end / 2, floor, 0) is not None:
            return trend
        trend = bounds.growth(series, numbers.WARM_UP * end, floor) or bounds.stairs(series, floor)
        # A late start needs a narrower view, and so does a leak that ran into a limit.
        width = end / 4
        while self._last and not trend and width >= numbers.FEWEST_BLOCKS:
            trend = bounds.growth(series, end - width, floor)
            if bounds.is_slower(trend, series.between(end - 2 * width, end - width).trend()):
                return None
            width = width / 2 if self._stop == "limit" else 0
        return trend

    def _convicts(self, meter: Meter, trend: Trend) -> bool:
        """Whether this growth ends the run, while there would be time to go on."""
        if row_of(meter).lags and self._end < numbers.HORIZON:
            return False
        if trend.margin > numbers.WIDEST * trend.slope:
            return False
        rough = trend.slope < numbers.PRECISION * trend.scatter
        if rough and self._plan.refines and not self._overtime:
            return False
        before = self._samples.series[meter].between(trend.start / 2, trend.start)
        return not bounds.is_slower(trend, before.trend())

    def _clean(self) -> Judgement | None:
        found, rising = {}, []
        for meter, series in self._meters().items():
            if bound := self._bound(meter, series):
                found[meter] = bound
            elif self._last:
                rising.append(meter)
            else:
                return None
        if rising:
            return self._inconclusive(self._why_undecided(rising))
        reach = {meter: rounded(noise + least) for meter, (noise, least) in found.items()}
        ceiling = self._plan.must_see
        in_bytes = [meter for meter in reach if unit_of(meter) == "bytes"]
        # A coarse meter may have a floor above the ceiling, since a finer one watches there too.
        coarse = [m for m in in_bytes if (found[m][0] if row_of(m).coarse else reach[m]) > ceiling]
        unrefuted = [
            meter
            for meter, rate in self._plan.suspected.items()
            if meter in found and found[meter][0] >= rate and not self._stays_below(meter, rate)
        ]
        if not (coarse or unrefuted):
            curves = curves_of(self._samples, {})
            return Judgement("clean", reach=reach, curves=curves, steps=self._end)
        hidden = " or ".join(
            f"{format_amount(reach[meter], unit_of(meter))} {meter}"
            for meter in coarse or unrefuted
        )
        why = (
            f"which is over must-see ({format_bytes(ceiling)})"
            if coarse
            else "and an earlier process showed growth within that"
        )
        reason = f"{self._end:,} steps could hide {hidden} per step, {why}: {self._remedy()}"
        return self._inconclusive(reason) if self._last else None

    def _stays_below(self, meter: Meter, rate: float) -> bool:
        """Whether all its ups and downs are small beside that growth, as those of saw teeth are."""
        series = self._samples.series[meter].between(numbers.WARM_UP * self._end)
        return series.climb < numbers.REPEATED * rate * series.width

    def _bound(self, meter: Meter, series: Series) -> tuple[float, float] | None:
        """The two parts of the reach: the upper bound on growth, and what the floor ignores."""
        floor, start, budget = row_of(meter).floor, self._end / 2, self._plan.clean.seconds
        early = not self._last and self._spent < numbers.FAINT_UNTIL * budget
        noise = bounds.upper_bound(
            series, start, floor, numbers.FAINT_HINT if early else numbers.HINT
        )
        jumps = len(bounds.late_jumps(series, floor))
        if self._last:
            # A cache that filled late, or a one-off jump, leaves a quiet last quarter.
            if noise is None and jumps <= 1:
                start = self._end * 3 / 4
                noise = bounds.upper_bound(series, start, floor, numbers.FAINT_HINT)
        elif (
            noise is None
            or series.steps[0] > start
            or (self._spent < budget and bounds.has_sunk(series, start, floor))
            or (start < numbers.QUIET_STEPS and jumps)
            or (early and jumps > 1 and not row_of(meter).lags)
        ):
            return None
        if noise is None:
            return None
        return noise, numbers.FLOOR_REACH * series.between(start).least_rate(floor)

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

        shapes = "; ".join(f"{meter} {shape(meter)}" for meter in meters)
        return f"in {self._end:,} steps, {shapes}: {self._remedy()}"

    def _remedy(self) -> str:
        return "raise the timeout" if self._stop else self._plan.remedy

    def _inconclusive(self, reason: str) -> Judgement:
        curves = curves_of(self._samples, {})
        return Judgement("inconclusive", reason, curves=curves, steps=self._end)
