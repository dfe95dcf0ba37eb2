"""Builds and judges the points that the search asks for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from leakmatrix import console
from leakmatrix.bisect.points import SearchPoint, series_starts
from leakmatrix.bisect.search import LEAST, Searched, find_changes
from leakmatrix.environments.store import Unreachable
from leakmatrix.errors import BuildError, LeakmatrixError, Unavailable, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.model import growth
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.model.units import format_bytes, format_rate
from leakmatrix.results.status import MEASURED
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.runners.base import Runner, in_cell
from leakmatrix.runners.probing import Judged, gather

PEAK_RUNS = 2  # of each side of a change
# Where we chose the start, a first pass seeks a leak or a peak that doubles: over years the imports
# alone move a peak again and again. If it finds neither, a second tries more, for any change.
DOUBLED, THOROUGH = 1.0, 24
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


def peak_differences(
    before: Sequence[Outcome], after: Sequence[Outcome], limit: float
) -> list[growth.PeakChange]:
    """The clearest first. A leak that fills the memory is told as a leak."""
    leaks = set(differences(before, after).values())
    changes = growth.peak_changes(after, before, limit)
    return [change for change in changes if change.order in {"above", "below"} - leaks]


@dataclass(frozen=True, kw_only=True)
class Tried:
    point: SearchPoint
    outcome: Outcome
    identity: Identity


@dataclass(frozen=True, kw_only=True)
class Found:
    leaks: Searched[Outcome]
    peaks: Searched[Outcome]
    peak_limit: float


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
        suspects: Sequence[int] = (),  # points to try in any case
    ) -> None:
        self.scenario: str | None = None
        self.tries: list[Tried] = []
        self._base, self._package, self._points, self._runner = base, package, points, runner
        self._job, self._any_python, self._suspects = job, any_python, suspects
        self._ahead: dict[int, Judged] = {}
        self._outcomes: dict[int, list[Outcome]] = {}
        self._undated: set[SearchPoint] = set()

    def run(self, *, every: bool, open_start: bool) -> Found:
        """Unless `every` point is asked for, a cause that both ends have stops the search."""
        self._choose_scenario()
        ends = [judged.outcomes[0] for judged in self._ahead.values()]
        one_cause = ends[0].reason == ends[1].reason or all(map(lacks_package, ends))
        if one_cause and not (every or any(map(_ran, self._ahead.values()))):
            for end in list(self._ahead):
                self._judge(end)
            nothing = Searched[Outcome](answers=dict.fromkeys(self._outcomes, ()), changes=[])
            return Found(leaks=nothing, peaks=nothing, peak_limit=0)
        if open_start and not every:
            found = self._both(LEAST, DOUBLED)
            has_answers = any(found.peaks.answers.values())
            if found.leaks.changes or found.peaks.changes or not has_answers:
                return found
        least = max(len(self._points), LEAST + 1) if every else THOROUGH if open_start else LEAST
        return self._both(least, min(self._base.peak_limit or 1, growth.PEAK_CHANGE))

    def _both(self, least: int, limit: float) -> Found:
        leaks = partial(self._search, _is_decided, differences, growth.runs_needed, least)
        leaks()
        differ = partial(peak_differences, limit=limit)
        peaks = self._search(growth.peaks_of, differ, lambda *_: PEAK_RUNS, least)
        return Found(leaks=leaks(), peaks=peaks, peak_limit=limit)  # those points may leak too

    def _search(
        self,
        answers: Callable[[Outcome], object],
        differ: Callable[[Sequence[Outcome], Sequence[Outcome]], object],
        needed: Callable[[Sequence[Outcome], Sequence[Outcome]], int],
        least: int,
    ) -> Searched[Outcome]:
        """It measures only once it has used up what earlier searches measured."""
        unused = {index: list(outcomes) for index, outcomes in self._outcomes.items()}

        def take(index: int) -> Outcome:
            return unused[index].pop(0) if unused.get(index) else self._judge(index)

        def judge(index: int) -> Outcome | None:
            outcome = take(index)
            # Where others gave an answer, a point that gives none may be the one that grows.
            is_odd = outcome.verdict == "inconclusive" and not answers(outcome)
            if is_odd and any(answers(each.outcome) for each in self.tries):
                outcome = take(index)
            return outcome if outcome.scenario == self.scenario and answers(outcome) else None

        likely = [*unused, *self._suspects, *series_starts(self._points)]
        return find_changes(len(self._points), judge, differ, needed, least, likely)

    def _choose_scenario(self) -> None:
        """Of several, follow the first on which the ends differ, or else the first that leaks."""
        self._ahead = {end: self._measure(end) for end in (0, len(self._points) - 1)}
        ends: dict[str, list[Outcome]] = {}
        for judged in self._ahead.values():
            for outcome in judged.outcomes:
                if outcome.verdict in MEASURED:
                    ends.setdefault(outcome.scenario, []).append(outcome)

        def promise(name: str) -> tuple[bool, ...]:
            told = [outcome for outcome in ends[name] if _is_decided(outcome)]
            leaks = differences(told[:1], told[1:])
            peaks = peak_differences(ends[name][:1], ends[name][1:], growth.PEAK_CHANGE)
            return bool(leaks), bool(peaks), any(outcome.findings for outcome in told)

        self.scenario = max(ends, key=promise, default=None)
        if len(ends) > 1:
            console.say(f"following {self.scenario}; --scenario chooses another")

    def _judge(self, index: int) -> Outcome:
        judged = self._ahead.pop(index, None) or self._measure(index)
        outcomes = judged.outcomes
        # A failure to build or to import bears no scenario's name.
        outcome = next((o for o in outcomes if o.scenario == self.scenario), outcomes[0])
        if outcome.verdict in MEASURED:
            self.scenario = self.scenario or outcome.scenario
        attempt = Tried(point=self._points[index], outcome=outcome, identity=judged.identity)
        again = " (again)" * (index in self._outcomes)
        figures = [format_rate(finding) for finding in outcome.findings[:1]] or [
            f"peak {format_bytes(size)} {meter}" for meter, size in [*outcome.peaks.items()][:1]
        ]
        console.say(", ".join([f"{attempt.point.label}{again}: {outcome.verdict}", *figures]))
        self.tries.append(attempt)
        self._outcomes.setdefault(index, []).append(outcome)
        return outcome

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


def _is_decided(outcome: Outcome) -> bool:
    return outcome.verdict in ("leak", "clean")


def _ran(judged: Judged) -> bool:
    return any(outcome.verdict != "error" for outcome in judged.outcomes)
