"""Builds and judges the points that the search asks for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from leakmatrix import console, secret
from leakmatrix.bisect.points import SearchPoint
from leakmatrix.bisect.search import LEAST, Searched, find_changes
from leakmatrix.environments.recipe import project_of
from leakmatrix.environments.store import Unreachable
from leakmatrix.errors import BuildError, LeakmatrixError, Unavailable, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.imports import OPENCL_USERS, PACKAGES, imported
from leakmatrix.model import growth
from leakmatrix.model.axes import Axes
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.model.units import format_rate
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.runners.base import Runner, in_cell
from leakmatrix.runners.probing import Judged, gather

DECIDED = ("leak", "clean")
_LACKS = re.compile(r"No module named|under `with:`")


def differences(
    before: Sequence[Outcome], after: Sequence[Outcome]
) -> dict[growth.Quantity, growth.Order]:
    """What leaks more or less after than before, in the order of the findings."""
    found = growth.differences(growth.growth_over(after), growth.growth_over(before))
    leaks = (growth.quantity_of(finding) for run in (*after, *before) for finding in run.findings)
    return {each: found[each] for each in leaks if found.get(each) in ("above", "below")}


def lacks_package(outcome: Outcome) -> bool:
    return outcome.verdict == "error" and bool(_LACKS.search(outcome.reason))


def default_cell(
    file: Path, package: str, given: Sequence[secret.Text], icds: Mapping[str, Icd]
) -> Cell:
    """What a scenario needs beside the package and the `given` requirements, by its imports."""
    modules, _ = imported(file)
    named = {canonicalize_name(package), *(project_of(str(each)) for each in given)}
    needs = {PACKAGES[module] for module in modules & PACKAGES.keys()} - named
    opencl = bool(OPENCL_USERS & (modules | named))
    icd = next(icd for icd in icds.values() if bool(icd.library) == opencl and not icd.vendor)
    return Cell(axes=Axes(id="bisect"), icd=icd, pip=tuple(sorted(needs)))


@dataclass(frozen=True, kw_only=True)
class Tried:
    point: SearchPoint
    outcome: Outcome
    identity: Identity


class Bisection:
    def __init__(
        self,
        base: Cell,
        package: str,
        points: Sequence[SearchPoint],
        runner: Runner,
        job: Callable[[Job, str | None], Job],  # from a cell's job and the scenario, if known
        *,
        any_python: bool,  # a point that cannot run on the cell's may have another
    ) -> None:
        self.scenario: str | None = None
        self.tries: list[Tried] = []
        self._base, self._package, self._points, self._runner = base, package, points, runner
        self._job, self._any_python = job, any_python
        self._ahead: dict[int, Judged] = {}
        self._undated: set[SearchPoint] = set()

    def run(self, every: bool) -> Searched[Outcome]:
        """Unless `every` point is asked for, a cause that both ends have stops the search."""
        self._choose_scenario()
        ends = [judged.outcomes[0] for judged in self._ahead.values()]
        one_cause = ends[0].reason == ends[1].reason or all(map(lacks_package, ends))
        if one_cause and not (every or any(map(_ran, self._ahead.values()))):
            for end in list(self._ahead):
                self._judge(end)
            return Searched(answers={0: (), len(self._points) - 1: ()}, changes=[])
        least = max(len(self._points), LEAST + 1) if every else LEAST
        return find_changes(len(self._points), self._judge, differences, growth.runs_needed, least)

    def _choose_scenario(self) -> None:
        """Of several, follow the first on which the ends differ, or else the first that leaks."""
        self._ahead = {end: self._measure(end) for end in (0, len(self._points) - 1)}
        ends: dict[str, list[Outcome]] = {}
        for judged in self._ahead.values():
            for outcome in judged.outcomes:
                if outcome.verdict in (*DECIDED, "inconclusive"):
                    ends.setdefault(outcome.scenario, []).append(outcome)

        def promise(name: str) -> tuple[bool, bool]:
            told = [outcome for outcome in ends[name] if outcome.verdict in DECIDED]
            return bool(differences(told[:1], told[1:])), any(o.findings for o in told)

        self.scenario = max(ends, key=promise, default=None)
        if len(ends) > 1:
            console.say(f"following {self.scenario}; --scenario chooses another")

    def _judge(self, index: int) -> Outcome | None:
        judged = self._ahead.pop(index, None) or self._measure(index)
        outcomes = judged.outcomes
        # A failure to build or to import bears no scenario's name.
        outcome = next((o for o in outcomes if o.scenario == self.scenario), outcomes[0])
        if outcome.verdict in DECIDED:
            self.scenario = self.scenario or outcome.scenario
        attempt = Tried(point=self._points[index], outcome=outcome, identity=judged.identity)
        again = " (again)" if any(t.point == attempt.point for t in self.tries) else ""
        rate = f", {format_rate(outcome.findings[0])}" if outcome.findings else ""
        console.say(f"{attempt.point.label}{again}: {outcome.verdict}{rate}")
        self.tries.append(attempt)
        return outcome if outcome.verdict in DECIDED and outcome.scenario == self.scenario else None

    def _measure(self, index: int) -> Judged:
        """The scenario or a pinned package may need something newer than the point's day."""
        point, base = self._points[index], self._base
        if self._any_python:
            base = replace(base, python=point.python(base.python))
        cell = point.cell(base, self._package, dated=point not in self._undated)
        judged = self._measure_cell(cell, point.label)
        if cell == (undated := point.cell(base, self._package, dated=False)) or _ran(judged):
            return judged
        if not _ran(retried := self._measure_cell(undated, point.label)):
            return judged
        console.say(f"{point.label} has today's dependencies: {judged.outcomes[0].reason}")
        self._undated.add(point)
        return retried

    def _measure_cell(self, cell: Cell, label: str) -> Judged:
        with console.Progress(1) as progress, progress.task(label) as status:
            try:
                place = in_cell(cell, self._runner, status)
                job = replace(place.job, controls=False)
                judged = gather(place.records(self._job(job, self.scenario)), status)
                if not judged.outcomes:
                    raise LeakmatrixError("nothing in the file was chosen to run")
                return judged
            except (Unavailable, Unreachable, UsageError):
                raise  # these say nothing of this point, and would stop the next one too
            except LeakmatrixError as error:
                if fault := self._runner.fault():
                    raise LeakmatrixError(f"{fault}: {error}") from error
                log = error.log if isinstance(error, BuildError) else ""
                failure = Outcome(WHOLE_CELL, "error", reason=str(error), log=log)
                return Judged(identity=Identity(), outcomes=(failure,))


def _ran(judged: Judged) -> bool:
    return any(outcome.verdict != "error" for outcome in judged.outcomes)
