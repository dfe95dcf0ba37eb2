"""What is alive at a scenario's peak."""

from collections.abc import Iterator
from dataclasses import replace

from leakmatrix.explain.explanation import inspected, listing
from leakmatrix.explain.shown import shown_name
from leakmatrix.model.growth import COMPILING, FIRST_STEPS
from leakmatrix.model.meters import MIB, Meter, row_of
from leakmatrix.model.protocol import Job, Record
from leakmatrix.model.records import Outcome
from leakmatrix.model.sites import Inspection, SiteKind
from leakmatrix.model.units import format_bytes
from leakmatrix.runners.probing import Judged, Place

SECONDS = 2.0  # of steps. A program gets twice as long as its verdict took, if that is more
SEEN = 0.8  # of a peak; lists that hold less say so
OWN = 8 * MIB  # of the heap is Python's and ours, from before the recording
REST = "The rest came later, or in a child process, or has no line of Python."
LISTS: dict[SiteKind, tuple[Meter, str]] = {
    "pool": ("pool", "Blocks inside a pool"),
    "cuda": ("cuda-bytes", "CUDA memory"),
    "opencl": ("cl-bytes", "OpenCL memory"),
    "native": ("heap", "Heap that the steps took"),
    "line": ("heap", "Heap"),
}


def steps_need_much(outcome: Outcome) -> bool:
    return any(size >= (row_of(meter).peak_floor or 0) for meter, size in outcome.on_top.items())


def weight(outcome: Outcome) -> tuple[int, int]:
    """The scenarios of one file share their imports, so what a step needs tells them apart."""
    return sum(outcome.on_top.values()), sum(outcome.peaks.values())


def at_peak(place: Place, job: Job, judged: Judged, outcome: Outcome) -> str:
    """`job` is the one that gave the verdict. A start that needs more is listed too."""
    place.status(f"looking at the peak of {shown_name(outcome.scenario)}")
    peak = outcome.peaks.get("heap", 0)
    spike = peak - outcome.held.get("heap", peak) - outcome.on_top.get("heap", 0)
    moments = {"the peak": COMPILING}
    if (
        spike > (row_of("heap").peak_floor or 0)
        and outcome.on_top
        and outcome.file not in job.suites
    ):
        moments = {"the peak, during the start": 0, "the peak of the steps": spike + COMPILING}
    lines: list[str] = []
    for moment, lift in moments.items():
        asked = Inspection(
            warm_up=1,
            window=0 if not lift else FIRST_STEPS if outcome.findings else outcome.steps,
            collect=True,
            meters=tuple(outcome.peaks) if lift else ("heap",),
            seconds=max(SECONDS, 2 * outcome.seconds * outcome.is_watched),
            lift=lift,
        )
        lines += _lists(moment, inspected(place, job, judged, outcome, asked), outcome)
    return "\n".join(lines).strip()


def _lists(moment: str, records: list[Record], outcome: Outcome) -> Iterator[str]:
    sites = [site for record in records for site in record.sites]
    notes = [record.note for record in records if record.note]
    for kind, (meter, what) in LISTS.items():
        if own := [site for site in sites if site.kind == kind]:
            total = sum(site.size for site in own)
            yield f"{what}, alive at {moment} ({format_bytes(total)}):"
            yield from listing([replace(site, count=0) for site in own])
            whole = _expected(outcome, meter, moment)
            if kind != "native" and total + OWN * (meter == "heap") < SEEN * whole:
                yield f"  The verdict's run had {format_bytes(whole)}. {REST}"
            yield ""
    yield from notes or ([] if sites else ["No stacks could be taken at the peak."])


def _expected(outcome: Outcome, meter: Meter, moment: str) -> int:
    if "steps" in moment:
        return outcome.held.get(meter, 0) + outcome.on_top.get(meter, 0)
    return outcome.peaks.get(meter, 0)
