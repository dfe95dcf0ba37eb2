"""What a bisection found, in words and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from leakmatrix.bisect.bisection import Tried, differences, lacks_package
from leakmatrix.bisect.points import SearchPoint
from leakmatrix.bisect.search import Searched
from leakmatrix.environments.recipe import project_of
from leakmatrix.model import growth
from leakmatrix.model.meters import Meter
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import format_rate
from leakmatrix.reports.table_json import result_row
from leakmatrix.text import listed, one_line

FORMAT = 1
SHOWN = 5  # changes, and versions within one


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A change of verdict or of rate."""

    before: Tried
    after: Tried
    between: Sequence[SearchPoint]  # which could not be told from either
    meter: Meter
    is_worse: bool
    factor: float  # between the two rates on that meter

    @property
    def flips(self) -> bool:
        return self.before.outcome.verdict != self.after.outcome.verdict


class Answer:
    def __init__(
        self,
        package: str,
        points: Sequence[SearchPoint],
        found: Searched[Outcome],
        tries: Sequence[Tried],
    ) -> None:
        self._package, self._points, self._found, self._tries = package, points, found, tries
        self._first = {attempt.point: attempt for attempt in reversed(tries)}
        self.turns = [self._turn(low, high) for low, high in found.changes]
        self._gravest = sorted(self.turns, key=lambda t: (0, 0) if t.flips else (1, -t.factor))

    def _turn(self, low: int, high: int) -> Turn:
        runs = self._found.answers[low], self._found.answers[high]
        changed = differences(*runs)
        quantity = min(changed, key=lambda each: changed[each] != "above")
        less, more = sorted(
            growth.growth_over(side).get(quantity, growth.Interval()).low for side in runs
        )
        return Turn(
            before=self._first[self._points[low]],
            after=self._first[self._points[high]],
            between=self._points[low + 1 : high],
            meter=quantity.meter,
            is_worse=changed[quantity] == "above",
            factor=more / less if less else math.inf,
        )

    def lines(self, public: bool = False) -> Iterator[str]:
        """The `public` ones go into a bug report, so they hold no error, pool or parameter."""
        for turn in self.turns:
            if turn in self._gravest[:SHOWN]:
                yield from self._told(turn, public)
        if smaller := [turn.after.point.name for turn in self._gravest[SHOWN:]]:
            yield f"It changes less at {listed(smaller, 8)}"
        points, answers = self._points, self._found.answers
        decided = sorted(filter(answers.get, answers))
        if not decided:
            yield from self._failure()
            return
        low, high = points[decided[0]], points[decided[-1]]
        verdicts = {self._first[end].outcome.verdict for end in (low, high)}
        if low == high:
            yield f"No change: only {self._package} {low.label} gave a verdict, {verdicts.pop()}."
        elif not self.turns:
            ends = f"{self._package} {low.label} and {high.label}"
            agree = f"agree, both are {min(verdicts)}" if len(verdicts) == 1 else None
            yield f"No change: {ends} {agree or 'could not be told apart'}."
            if "leak" in verdicts:
                yield from (f"  {p.label}: {self._describe(p, public)}" for p in (low, high))
        named = {point for turn in self.turns for point in turn.between}
        failed = [points[at] for at in sorted(answers) if not answers[at]]
        if failed := [point for point in failed if point not in named]:
            yield f"These gave no verdict: {listed([point.label for point in failed], 8)}"
        if len(answers) < len(points):
            yield (
                f"{len(answers):,} of {len(points):,} were tried. A leak that came and went "
                "between two that agree shows only with --all."
            )

    def _failure(self) -> Iterator[str]:
        first, tried = self._points[0], len(self._found.answers)
        which = (
            f"Neither end of {self._package}" if tried == 2 else f"No version of {self._package}"
        )
        yield f"{which} gave a verdict: {self._describe(first, public=False)}"
        if lacks_package(self._first[first].outcome):
            yield "Name the package that provides it: --with PACKAGE, or --conda-with PACKAGE."
        else:
            yield "If it needs more, pass --with, --conda-with, --icd or --python-version."
        if tried < len(self._points):
            yield "--all tries every version between them all the same."

    def _describe(self, point: SearchPoint, public: bool, meter: Meter | None = None) -> str:
        """By that meter, if the leak shows on it."""
        outcome = self._first[point].outcome
        if findings := sorted(outcome.findings, key=lambda finding: finding.meter != meter):
            return (
                f"leak, {format_rate(replace(findings[0], pool=None) if public else findings[0])}"
            )
        reason = "" if public else one_line(outcome.reason)
        return f"{outcome.verdict}: {reason}" if reason else outcome.verdict

    def _told(self, turn: Turn, public: bool) -> Iterator[str]:
        before, after = turn.before.point, turn.after.point
        words = ("stops leaking", "starts to leak") if turn.flips else ("leaks less", "leaks more")
        where = f"after {before.label}, by" if turn.between else "at"
        scenario = turn.after.outcome.scenario
        scenario = scenario.partition("[")[0] if public else scenario
        yield f"{scenario} {words[turn.is_worse]} {where} {self._package} {after.label}"
        yield f"  before  {before.label}: {self._describe(before, public, turn.meter)}"
        for point in turn.between[:SHOWN]:
            yield f"  ?       {point.label}: {self._describe(point, public, turn.meter)}"
        yield f"  after   {after.label}: {self._describe(after, public, turn.meter)}"
        if turn.between:
            yield f"The change is in one of the {len(turn.between) + 1} after {before.label}."
        if changed := self._also_changed(turn.before, turn.after):
            yield f"Other packages differ too, and may be the cause: {listed(changed, 8)}"

    def _also_changed(self, before: Tried, after: Tried) -> list[str]:
        old, new = ({"python": t.identity.python} | t.identity.packages for t in (before, after))
        own = project_of(self._package)
        return [
            f"{name} {old[name]} to {new[name]}"
            for name in old
            if old[name] != new.get(name, old[name]) and not name.startswith(own)
        ]

    def document(self, scenario: str | None) -> dict[str, object]:
        """The fields beside `changes` tell of the first change of verdict, or else the largest."""
        main = next(iter(self._gravest), None)
        return {
            "format": FORMAT,
            "library": self._package,
            "scenario": scenario,
            "before": main and main.before.point.name,
            "after": main and main.after.point.name,
            "leaks": main and ("after" if main.is_worse else "before"),
            "undecided": [point.name for point in main.between] if main else [],
            "changes": [
                {"before": t.before.point.name, "after": t.after.point.name, "meter": t.meter}
                for t in self.turns
            ],
            "builds": len(self._found.answers),
            "results": [
                result_row(t.outcome) | {"library": self._package, "version": t.point.name}
                for t in self._tries
            ],
        }
