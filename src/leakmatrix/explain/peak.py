"""What is alive at a scenario's peak."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from leakmatrix.explain.explanation import inspected, listing
from leakmatrix.explain.shown import shown_name
from leakmatrix.model.growth import COMPILING, FIRST_STEPS
from leakmatrix.model.meters import MIB, Meter, Reading, row_of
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
    place.status(f"measuring the peak of {shown_name(outcome.scenario)}")
    in_steps = {m: size + outcome.on_top.get(m, 0) for m, size in outcome.held.items()}
    spike = outcome.peaks["heap"] - in_steps["heap"] if "heap" in outcome.on_top else 0
    asked = Inspection(
        warm_up=1,
        window=FIRST_STEPS if outcome.findings else outcome.steps,
        collect=True,
        meters=tuple(outcome.peaks),
        seconds=max(SECONDS, 2 * outcome.seconds * outcome.is_watched),
        lift=spike + COMPILING,
    )
    moments = [("the peak", asked, outcome.peaks)]
    if spike > MIB and not (outcome.is_watched or outcome.file in job.suites):
        start = replace(asked, window=0, meters=("heap",), lift=0)
        moments = [("the start's peak", start, outcome.peaks), ("the steps' peak", asked, in_steps)]
    lists = (
        _lists(name, inspected(place, job, judged, outcome, each), sizes)
        for name, each, sizes in moments
    )
    return "\n".join(chain(*lists)).strip()


def _lists(moment: str, records: list[Record], expected: Reading) -> Iterator[str]:
    sites = [site for record in records for site in record.sites]
    for kind, (meter, what) in LISTS.items():
        if own := [replace(site, count=0) for site in sites if site.kind == kind]:
            total, whole = sum(site.size for site in own), expected.get(meter, 0)
            yield f"{what}, alive at {moment} ({format_bytes(total)}):"
            yield from listing(own)
            if kind != "native" and total + OWN * (meter == "heap") < SEEN * whole:
                yield f"  The verdict's run had {format_bytes(whole)}. {REST}"
            yield ""
    notes = [record.note for record in records if record.note]
    yield from notes or ([] if sites else ["No stacks could be taken at the peak."])
