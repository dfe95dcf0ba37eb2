"""What a bisection found, in words and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leakmatrix.bisect.bisection import DECIDED, Try
from leakmatrix.bisect.points import Point
from leakmatrix.bisect.rates import changed_meter, is_far_above
from leakmatrix.bisect.search import Found
from leakmatrix.environments.recipe import project_of
from leakmatrix.model.meters import Meter
from leakmatrix.model.records import Outcome
from leakmatrix.reports.table_json import result_row
from leakmatrix.text import listed

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A change of verdict, or a large change of rate."""

    before: Try
    after: Try
    between: Sequence[Point]  # which gave no verdict
    meter: Meter

    @property
    def flips(self) -> bool:
        return self.before.outcome.verdict != self.after.outcome.verdict

    @property
    def is_worse(self) -> bool:
        if self.flips:
            return bool(self.after.outcome.findings)
        shown = (f for f in self.after.outcome.findings if f.meter == self.meter)
        return any(is_far_above(finding, self.before.outcome) for finding in shown)


class Summary:
    def __init__(
        self, package: str, points: Sequence[Point], found: Found[Outcome], tries: Sequence[Try]
    ) -> None:
        self._package, self._points, self._found, self._tries = package, points, found, tries
        self._first = {attempt.point: attempt for attempt in reversed(tries)}
        self.turns = []
        for low, high in found.changes:
            before, after = self._first[points[low]], self._first[points[high]]
            meter = changed_meter(before.outcome, after.outcome)
            assert meter
            between = points[low + 1 : high]
            self.turns.append(Turn(before=before, after=after, between=between, meter=meter))

    def lines(self) -> Iterator[str]:
        for turn in self.turns:
            yield from self._turn(turn)
        points, answers = self._points, self._found.answers
        decided = sorted(index for index, answer in answers.items() if answer)
        if not decided:
            yield f"No version of {self._package} gave a verdict: {self._describe(points[0])}"
            yield "If it needs more, pass --with, --conda-with, --icd or --python-version."
            return
        low, high = points[decided[0]], points[decided[-1]]
        verdict = self._first[low].outcome.verdict
        if low == high:
            yield f"No change: only {self._package} {low.label} gave a verdict, {verdict}."
        elif not self.turns:
            ends = f"{self._package} {low.label} and {high.label}"
            yield f"No change: {ends} agree, both are {verdict}."
            yield from (
                f"  {p.label}: {self._describe(p)}" for p in (low, high) if verdict == "leak"
            )
        named = {point for turn in self.turns for point in turn.between}
        failed = [points[at] for at in sorted(answers) if not answers[at]]
        if failed := [point for point in failed if point not in named]:
            yield f"These gave no verdict: {listed([point.label for point in failed], 8)}"
        if len(answers) < len(points):
            yield (
                f"{len(answers):,} of {len(points):,} were tried. A leak that came and went "
                "between two that agree shows only with --all."
            )

    def _describe(self, point: Point) -> str:
        return self._first[point].describe()

    def _turn(self, turn: Turn) -> Iterator[str]:
        before, after = turn.before, turn.after
        words = ("stops leaking", "starts to leak") if turn.flips else ("leaks less", "leaks more")
        where = f"after {before.point.label}, by" if turn.between else "at"
        change = f"{words[turn.is_worse]} {where} {self._package} {after.point.label}"
        yield f"{after.outcome.scenario} {change}"
        yield f"  before  {before.point.label}: {before.describe(turn.meter)}"
        for point in turn.between:
            told = self._first[point].outcome.verdict in DECIDED
            why = "its verdict did not repeat" if told else self._describe(point)
            yield f"  ?       {point.label}: {why}"
        yield f"  after   {after.point.label}: {after.describe(turn.meter)}"
        if turn.between:
            yield f"The change is in one of the {len(turn.between) + 1} after {before.point.label}."
        if changed := self._also_changed(before, after):
            yield f"Other packages differ too, and may be the cause: {listed(changed, 8)}"

    def _also_changed(self, before: Try, after: Try) -> list[str]:
        old, new = ({"python": t.identity.python} | t.identity.packages for t in (before, after))
        own = project_of(self._package)
        return [
            f"{name} {old[name]} to {new[name]}"
            for name in old
            if old[name] != new.get(name, old[name]) and not name.startswith(own)
        ]

    def document(self, scenario: str | None) -> dict[str, object]:
        """The fields beside `changes` tell of the first change of verdict, or else of rate."""
        main = min(self.turns, key=lambda turn: not turn.flips, default=None)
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
