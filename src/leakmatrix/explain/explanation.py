"""Reruns one leak, and gathers all that can be said of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

from leakmatrix.environments.environment import Environment
from leakmatrix.environments.tools import MEMRAY, tool_folder
from leakmatrix.errors import BuildError
from leakmatrix.explain.shown import shown, shown_name
from leakmatrix.matrix.values import project_of
from leakmatrix.model.meters import HOST_MEMORY, row_of
from leakmatrix.model.protocol import Job, Record
from leakmatrix.model.records import Curve, Identity, Outcome
from leakmatrix.model.sites import Distribution, Inspection, Site, SiteKind
from leakmatrix.model.units import format_bytes, format_number, format_rate
from leakmatrix.results.status import control_effect
from leakmatrix.runners.probing import Judged, Place

# Shares of the verdict's steps. With the tools' overhead they keep within twice its time.
WARM_UP, WINDOW, REPRODUCER = 1 / 2, 1 / 50, 1 / 5
LEAST_WARM_UP = 1 / 20
STEADY = 0.2  # how far a stretch's rate may be from the verdict's
WINDOW_STEPS = (3, 2000)
LEAST_TIMEOUT = 60  # seconds
SMALLEST_BLOCK = 32  # bytes that malloc takes, however few are asked for
COLLECTOR = "the collector"

HEADINGS: dict[SiteKind, str] = {
    "holder": "Who holds the Python objects that accumulate",
    "pool": "Blocks still in use inside a pool",
    "cuda": "CUDA objects that were made and not released",
    "opencl": "OpenCL objects that were made and not released",
    "native": "Native memory that was not freed, by the function that allocated it",
    "reference": "Objects that gain references which no object holds",
    "line": "Python memory, by the line that allocated it",
    "type": "Python objects, by type",
    "fd": "Descriptors, by kind",
    "thread": "Threads, by the function that they run",
    "mapping": "Mappings, by kind",
}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    outcome: Outcome  # as it was measured, with the program's own words: print `shown`
    controls: tuple[Outcome, ...] = ()
    identity: Identity
    environment: Environment
    is_built: bool = False  # from its cell, and not one that was already there
    distributions: Mapping[str, Distribution] = field(default_factory=dict)  # by canonical name
    sites: tuple[Site, ...] = ()
    notes: tuple[str, ...] = ()
    in_program: bool = False
    deferred: str | None = None  # what frees it after all

    @property
    def shown(self) -> Outcome:
        return shown(self.outcome, pools=not self.in_program)

    @property
    def commits(self) -> dict[str, str]:
        """For each package that is built from a repository or a working tree."""
        installed = {name: each.commit for name, each in self.distributions.items()}
        installed |= {project_of(each.name): each.commit for each in self.environment.installed}
        return {name: at for name, at in installed.items() if at and name != "leakmatrix"}

    def built_from(self, name: str) -> str:
        edited = any(e.edited and project_of(e.name) == name for e in self.environment.installed)
        return self.commits.get(name, "") + " with edits" * edited

    def providers(self, module: str) -> list[str]:
        """The installed packages that have this top-level module."""
        found = (name for name, each in self.distributions.items() if module in each.modules)
        return [name for name in found if name != "leakmatrix"]

    def effects(self) -> Iterator[str]:
        for control in self.controls:
            label = control.scenario.removeprefix(self.outcome.scenario)[1:-1]
            effect = control_effect(control, self.outcome)
            rate = "".join(f" ({format_rate(first)})" for first in shown(control).findings[:1])
            yield f"{label}: {effect or f'could not tell ({control.verdict})'}{rate}"

    def where(self) -> Iterator[str]:
        for kind, heading in HEADINGS.items():
            if sites := [site for site in self.sites if site.kind == kind]:
                yield f"{heading} (per {'second' if self.outcome.findings[0].timed else 'step'}):"
                yield from listing(sites)
                yield ""
        yield from self.notes


def listing(sites: Sequence[Site]) -> Iterator[str]:
    for site in sites:
        amounts = [format_number(site.count)] * bool(site.count)
        amounts += [format_bytes(site.size)] * bool(site.size)
        yield f"  {', '.join(amounts)}: {site.what}"
        yield from (f"      {frame}" for frame in site.stack)


def inspected(
    place: Place, job: Job, judged: Judged, outcome: Outcome, asked: Inspection
) -> list[Record]:
    """`job` is the one that gave the verdict. The probe takes a suite's stacks by itself."""
    if outcome.file not in job.suites:
        with suppress(BuildError):  # with no network, the environment may have it
            memray = tool_folder(MEMRAY, judged.identity.python)
            place = replace(place, folders=(*place.folders, memray))
            asked = replace(asked, memray=f"{place.launcher.root}{memray}")
    timeout = max(job.timeout, 4 * outcome.seconds)  # the scenario may have a longer one of its own
    if outcome.is_watched:  # its loop may never come, in the process that is inspected
        timeout = max(LEAST_TIMEOUT, 8 * outcome.seconds)
    job = replace(job, scenario=outcome.scenario, inspection=asked, timeout=timeout)
    return list(place.records(job))


def explain(place: Place, job: Job, judged: Judged, leak: Outcome, is_built: bool) -> Explanation:
    asked, in_suite = _plan(leak), leak.file in job.suites
    place.status(f"looking for the places that make {shown_name(leak.scenario)} leak")
    records = inspected(place, job, judged, leak, asked)
    sites = _with_holders(leak, [site for record in records for site in record.sites])
    notes = [record.note for record in records if record.note]
    in_program = any(record.in_program for record in records)
    deferred = next((record.deferred for record in records if record.deferred), None)
    if in_program:
        notes.append("The scenario is a program of its own, so there are no stacks.")
    elif not deferred:
        notes += _unaccounted(leak, sites, in_suite)
    return Explanation(
        outcome=leak,
        controls=tuple(each for each in judged.outcomes if each.control_of == leak.scenario),
        identity=next((r.identity for r in records if r.identity), judged.identity),
        environment=place.environment,
        is_built=is_built,
        distributions={project_of(d.name): d for r in records for d in reversed(r.distributions)},
        sites=tuple(sites),
        notes=tuple(notes),
        in_program=in_program,
        deferred=deferred if asked.collect else COLLECTOR,
    )


def _with_holders(leak: Outcome, sites: list[Site]) -> list[Site]:
    """The watcher's come first, since it saw every process and the line that adds to each."""
    held = {
        f.holder: Site("holder", f.holder, 0, f.per_step * (f.unit == "bytes"), f.stack, f.holder)
        for f in reversed(leak.findings)
        if f.holder
    }
    others = (site for site in sites if not (held and site.kind == "holder"))
    return [*reversed(held.values()), *others]


def steps_to_show(leak: Outcome, share: float = REPRODUCER) -> int:
    """A share of the steps that were run, or as many as keep every meter within its limit."""
    most = leak.steps * share
    for curve in leak.curves:
        if any(finding.meter == curve.meter for finding in leak.findings):
            points = zip(curve.steps, curve.values, strict=True)
            limit = row_of(curve.meter).explain_limit
            most = min(most, next((step for step, value in points if value > limit), most))
    to_peak = [f.peak / f.per_step for f in leak.findings if f.peak and f.per_step > 0]
    return max(1, round(min(to_peak or [most])))


def _steady_from(leak: Outcome) -> int:
    """The first step from which each meter that leaks rose at its final rate, so no cache filled.

    Every later step only adds to the objects that must be walked.
    """
    first = leak.findings[0]
    rates = {f.meter: f.per_step for f in leak.findings if f is first or not row_of(f.meter).coarse}
    curves = [curve for curve in leak.curves if curve.meter in rates]
    if len(curves) < len(rates) or first.per_step <= 0:
        return leak.steps
    # What a deferred free gives back must stand out of the meter's noise.
    least = max(leak.steps * LEAST_WARM_UP, 8 * row_of(first.meter).floor.total / first.per_step)

    def is_steady(curve: Curve, start: int) -> bool:
        levels = dict(zip(curve.steps, curve.values, strict=True))  # a round may have several
        points = [point for point in levels.items() if start <= point[0] <= 2 * start]
        return len(points) > 1 and all(
            math.isclose((b - a) / (end - at), rates[curve.meter], rel_tol=STEADY)
            for (at, a), (end, b) in pairwise(points)
        )

    starts = (s for s in curves[0].steps if s >= max(least, *(f.onset for f in leak.findings)))
    return next((s for s in starts if all(is_steady(curve, s) for curve in curves)), leak.steps)


def _plan(leak: Outcome) -> Inspection:
    """Warm up to where the verdict saw the growth, so that a cache that filled is not blamed."""
    rising = [finding for finding in leak.findings if finding.per_step > 0]
    # A leak that comes only now and then must come in every window.
    rare = (2 / f.per_step for f in rising if f.unit == "count")
    wanted = min(max([leak.steps * WINDOW, *rare]), leak.steps / 4, WINDOW_STEPS[1])
    within_limits = (row_of(f.meter).explain_limit / 4 / f.per_step for f in rising)
    first = leak.findings[0]
    collect = first.kind == "growth"
    return Inspection(
        warm_up=min(steps_to_show(leak, WARM_UP), _steady_from(leak)) if collect else 1,
        window=max(WINDOW_STEPS[0], round(min([wanted, *within_limits]))),
        collect=collect,
        meters=tuple(finding.meter for finding in leak.findings),
        rate=first.per_step,
        loop=leak.loop,
    )


def _unaccounted(leak: Outcome, sites: Sequence[Site], in_suite: bool) -> list[str]:
    rates = {finding.meter: finding.per_step for finding in leak.findings}
    heap = rates.get("heap") or rates.get("blocks", 0) * SMALLEST_BLOCK
    made = [site for site in sites if site.kind in ("native", "line")]
    seen = sum(max(site.size, site.count * SMALLEST_BLOCK) for site in made)
    on_host = row_of(leak.findings[0].meter).resource == HOST_MEMORY
    if sites and (seen >= heap / 4 or not on_host):
        return []
    if not heap:
        return ["No place was found."]
    note = (
        f"These stacks hold {seen / heap:.0%} of what the heap gains. The rest is spread thin, or "
        "in a child process"
    )
    unseen = (
        ", or from a malloc that was looked up at run time (as by cffi), which memray cannot see"
    )
    return [f"{note}{'' if in_suite else unseen}."]
