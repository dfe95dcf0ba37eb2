"""What a result shows of the samples: rates with their intervals, and curves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from leakmatrix.model.meters import HOST_MEMORY, METERS, Meter, row_of, unit_of
from leakmatrix.model.records import Curve, Finding
from leakmatrix.probe.verdict.numbers import CURVE_POINTS, LAGGING_WEIGHT
from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.trend import Trend


def rounded(value: float) -> float:
    return float(f"{value:.7g}")


def findings_of(samples: Samples, trends: Mapping[Meter, Trend]) -> tuple[Finding, ...]:
    return ranked(
        Finding(
            meter,
            rounded(trend.slope),
            unit_of(meter),
            low=rounded(trend.slope - trend.margin),
            high=rounded(trend.slope + trend.margin),
            onset=samples.series[meter].onset(trend.slope),
        )
        for meter, trend in trends.items()
    )


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In the table's order, but host memory by size, and just after any meter not in the table."""
    places = {meter: place for place, meter in enumerate(METERS)}
    host = min(places[meter] for meter, row in METERS.items() if row.resource == HOST_MEMORY)

    def rank(finding: Finding) -> tuple[float, float]:
        row = row_of(finding.meter)
        if row.resource == HOST_MEMORY:
            return host, -finding.per_step * (LAGGING_WEIGHT if row.lags else 1)
        return places.get(finding.meter, host - 0.5), 0

    return tuple(sorted(findings, key=rank))


def curves_of(samples: Samples, trends: Mapping[Meter, Trend]) -> tuple[Curve, ...]:
    """The meters that moved. The exact meter of host memory is drawn even when it is flat."""
    curves = []
    for meter, series in samples.series.items():
        row, steps, values = row_of(meter), series.steps, series.values
        if len(set(values)) == 1 and (row.resource != HOST_MEMORY or row.coarse):
            continue
        thinned = {step * CURVE_POINTS // samples.end: i for i, step in enumerate(steps)}
        shown = [0, *sorted(thinned.values())[1:]]
        line = None
        if trend := trends.get(meter):
            ends = trend.start, steps[-1]
            low, high = (round(trend.intercept + trend.slope * x - values[0]) for x in ends)
            line = (ends[0], low, ends[1], high)
        above = tuple(values[i] - values[0] for i in shown)
        curves.append(Curve(meter, tuple(steps[i] for i in shown), above, line))
    return tuple(curves)
