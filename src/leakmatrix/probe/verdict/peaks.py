"""A scenario's peaks, so taken that they do not depend on how long it ran."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from leakmatrix.model.growth import FIRST_STEPS
from leakmatrix.model.meters import Reading, row_of
from leakmatrix.model.records import Outcome
from leakmatrix.probe.verdict import numbers


class Stretch(NamedTuple):
    """The steps between two samples. The first is the start, with the first step."""

    end: int
    level: Reading  # after a collection
    above: Reading  # how far over that the mark stood, for each meter whose mark can tell


def peaks_of(stretches: Sequence[Stretch], to_come: Reading | None) -> dict[str, Any]:
    """An outcome's `peaks`, `held` and `on_top`.

    `to_come` is None where memory has levelled off. Otherwise only the first steps count, without
    their growth, and it is what the bounded containers will add once they are full.
    """
    start, *steps = stretches
    if to_come is not None and steps:
        more = {"resident": to_come.get("heap", 0), **to_come}  # emptying frees no pages
        level = {meter: size + more.get(meter, 0) for meter, size in steps[0].level.items()}
        steps = [each._replace(level=level) for each in steps if each.end <= FIRST_STEPS]
    peaks, held, on_top = {}, {}, {}
    for meter in (steps or stretches)[-1].level:
        levels = [each.level.get(meter, 0) for each in (start, *steps)]
        tops = [size + each.above.get(meter, 0) for size, each in zip(levels, (start, *steps))]
        if meter == "heap" and tops[0] - levels[0] < numbers.LOADING:
            tops[0] = levels[0]
        if max(tops) > 0:
            peaks[meter] = max(tops)
        # An allocator keeps the pages of a step's blocks, so pages do not show whose they are.
        if meter in peaks and not row_of(meter).coarse and meter != "device":
            held[meter] = max(levels)
            if any(meter in each.above for each in steps):
                on_top[meter] = max(0, max(tops[1:]) - held[meter])
    return {"peaks": peaks, "held": held, "on_top": on_top}


def without_growth(program: Outcome) -> Outcome:
    """A leaking program's marks tell only when we stopped it. Its first steps give lower bounds."""
    if not program.findings:
        return program
    leaks = [finding for finding in program.findings if finding.unit == "bytes"]
    rates = {row_of(each.meter).resource: each.per_step for each in reversed(leaks)}
    peaks = {m: size for m, size in program.peaks.items() if row_of(m).resource not in rates}
    sampled = set(program.sampled)
    for curve in program.curves:
        meter, rate = curve.meter, rates.get(row_of(curve.meter).resource)
        if rate is not None and meter in program.peaks:
            rate = next((each.per_step for each in leaks if each.meter == meter), rate)
            early = [(step, value) for step, value in zip(curve.steps, curve.values) if step]
            early = early[: len(early) // 3 + 1] or [(0, 0)]
            level = curve.base + statistics.median(value - rate * step for step, value in early)
            peaks[meter] = max(round(level), peaks.get(meter, 0))
            sampled.add(meter)
    peaks = {meter: peaks[meter] for meter in program.peaks if peaks.get(meter)}
    return replace(program, peaks=peaks, held={}, sampled=tuple(m for m in peaks if m in sampled))
