"""Amounts and rates in words. Standard library only, and quick to import."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

from leakmatrix.model.meters import Meter, Unit, row_of, unit_of
from leakmatrix.model.records import Finding


def format_number(value: float) -> str:
    """Three significant digits, with no exponent above one: 0.02, 1.85, 549, 20,000."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(size) < 999.5:
            return f"{format_number(size)} {unit}"
        size /= 1024
    return f"{format_number(size)} TiB"


@lru_cache(maxsize=4096)  # a large report says the same reach many times
def format_amount(value: float, unit: Unit) -> str:
    return format_bytes(value) if unit == "bytes" else format_number(value)


def _meter(finding: Finding) -> str:
    return f"{finding.meter} ({finding.pool})" if finding.pool else finding.meter


def format_size(finding: Finding) -> str:
    """A finding as short as a table needs it: `2 MiB heap`, `18 fds`, `244 MiB peak`."""
    if finding.kind == "uncollected" and finding.peak is not None:
        return f"{format_amount(finding.peak, finding.unit)} peak"
    size = format_amount(finding.per_step, finding.unit)
    return f"{size}{'/s' * finding.timed} {_meter(finding)}"


def format_rate(finding: Finding) -> str:
    """A finding in full: `2 MiB heap per step`."""
    step = "second" if finding.timed else "step"
    rate = f"{format_amount(finding.per_step, finding.unit)} {_meter(finding)} per {step}"
    if finding.kind == "growth":
        return rate
    peak = "" if finding.peak is None else f" (peak {format_amount(finding.peak, finding.unit)})"
    return f"{rate} waits for the collector{peak}"


def format_estimate(finding: Finding) -> str:
    """The rate with its interval, unless that is too narrow to show."""
    low, high = (format_amount(end, finding.unit) for end in (finding.low, finding.high))
    return format_rate(finding) + (f" ({low} to {high})" if low != high else "")


def format_reach(reach: Mapping[Meter, float]) -> str:
    """The smallest leaks per step that would have shown: `16 B heap, 0.001 fds`.

    A reach of 0 is left out: the scenario does not use what that meter counts.
    """
    return ", ".join(f"{format_amount(v, unit_of(m))} {m}" for m, v in reach.items() if v)


def largest_reach(reaches: Iterable[Mapping[Meter, float]]) -> dict[Meter, float]:
    """For each meter, what all of these would have seen."""
    largest: dict[Meter, float] = {}
    for reach in reaches:
        largest |= {meter: max(size, largest.get(meter, 0)) for meter, size in reach.items()}
    return largest


def format_coarsest(reach: Mapping[Meter, float]) -> str:
    """A reach at a glance: the meter that saw least well.

    Coarse meters repeat a finer one, and a verdict does not rest on optional ones.
    """
    sizes = [
        (size, meter)
        for meter, size in reach.items()
        if size and (row := row_of(meter)).unit == "bytes" and not (row.optional or row.coarse)
    ]
    if not sizes:
        return ""
    size, meter = max(sizes)
    return f"{format_bytes(_rounded_up(size))} {meter}"


def _rounded_up(size: float) -> float:
    """A bound in two digits of its unit, which claims no more than was measured."""
    unit = 1024 ** sum(size > 990 * 1024**power for power in range(4))
    step = 10.0 ** (math.floor(math.log10(max(size / unit, 0.01))) - 1)
    return float(math.ceil(round(size / unit / step, 6)) * step * unit)


def format_time(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(round(seconds / size), unit)
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
