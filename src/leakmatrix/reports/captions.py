"""What stands under a verdict in a table, and the marks that weaken it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from leakmatrix.model.meters import METERS
from leakmatrix.model.units import format_bytes, format_coarsest, format_size
from leakmatrix.reports.headings import common_sources, sources
from leakmatrix.reports.severity import needs, severity
from leakmatrix.results.table import Column, Entry
from leakmatrix.text import one_line

_SECONDARY = {meter for meter in METERS if not format_coarsest({meter: 1})}


def coarsest_reach(entries: Iterable[Entry | None]) -> str:
    """`< 16 B heap`: what all the clean ones among some results would have seen, or ""."""
    sizes = [
        (size, meter)
        for entry in entries
        if entry and entry.status == "clean"
        for meter, size in entry.outcome.reach.items()
        if meter not in _SECONDARY
    ]
    size, meter = max(sizes, default=(0, ""))
    return _bound(size, meter) if size else ""


@lru_cache(maxsize=4096)  # a large report says the same reach many times
def _bound(size: float, meter: str) -> str:
    return f"< {format_coarsest({meter: size})}"


def caveats(entries: Iterable[Entry]) -> list[str]:
    """What weakens the clean ones among some results, for a summary too small for their marks."""
    clean = [e.outcome for e in entries if e.status == "clean" and not e.is_control]
    quick = sum(outcome.quick for outcome in clean)
    holds = {
        "quick" if quick == len(clean) else "partly quick": quick,
        "not all seen": any(outcome.unseen or outcome.blind for outcome in clean),
        "model": any(outcome.model for outcome in clean),
    }
    return [caveat for caveat in holds if holds[caveat]]


def aside(marks: Sequence[str]) -> str:
    return f" ({', '.join(marks)})" if marks else ""


def peak(entry: Entry, meter: str) -> str:
    at_least = meter in entry.outcome.sampled or entry.verdict == "error"
    return "≥ " * at_least + format_bytes(entry.outcome.peaks[meter])


def caption(entry: Entry, column: Column) -> tuple[str, ...]:
    """What a table's cell says under its verdict: the rate, the peak and the marks."""
    details = []
    if worst := severity(entry):
        details.append(format_size(worst.finding))
    elif reach := coarsest_reach([entry]):
        details.append(reach)
    if meters := needs(entry):
        fullest = max(meters, key=lambda room: entry.outcome.peaks[meters[room]] / room.size)
        details.append(f"peak {peak(entry, meters[fullest])} {meters[fullest]}")
    return (*details, *marks_of(entry, column))


def marks_of(entry: Entry, column: Column) -> Iterator[str]:
    """Those that the column's heading does not carry."""
    outcome = entry.outcome
    if outcome.unseen:
        yield one_line(f"not seen: {', '.join(outcome.unseen)}", 60)
    if outcome.quick and not column.quick and entry.status != "skipped":
        yield "quick"
    if entry.stopped_leaking:
        yield "was known"
    if outcome.blind and entry.status == "clean":
        yield f"blind: {', '.join(outcome.blind)}"
    if own := sources(entry.result):
        yield from (mark for mark in own if mark not in common_sources(column.results))
