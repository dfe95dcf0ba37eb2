"""What a bisection found, in words and as JSON."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from leakmatrix.bisect.bisection import Found, Tried, differences, lacks_package, peak_differences
from leakmatrix.bisect.points import SearchPoint
from leakmatrix.matrix.values import project_of
from leakmatrix.model import growth
from leakmatrix.model.meters import Meter
from leakmatrix.model.peaks import format_change, format_peak
from leakmatrix.model.units import format_rate
from leakmatrix.reports.table_json import result_row
from leakmatrix.text import listed, one_line

FORMAT = 1
SHOWN = 5  # changes, and versions within one


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A change of verdict, of rate or of peak."""

    before: Tried
    after: Tried
    between: Sequence[SearchPoint]  # which could not be told from either
    meter: Meter
    is_worse: bool
    factor: float  # between the two rates or peaks on that meter
    peak: growth.PeakChange | None = None

    @property
    def flips(self) -> bool:
        return not self.peak and self.before.outcome.verdict != self.after.outcome.verdict

    def document(self) -> dict[str, object]:
        ends = {"before": self.before.point.name, "after": self.after.point.name}
        if not (peak := self.peak):
            return {**ends, "meter": self.meter}
        sizes = {"before": round(peak.before), "after": round(peak.after), "part": peak.kind}
        return {**ends, "meter": self.meter, "peak": sizes}


class Answer:
    def __init__(
        self,
        package: str,
        points: Sequence[SearchPoint],
        found: Found,
        tries: Sequence[Tried],
        *,
        open_start: bool = False,  # we chose the oldest point, so the question is about today
    ) -> None:
        self._package, self._points, self._found, self._tries = package, points, found, tries
        self._open_start = open_start
        ranked = sorted(tries, key=lambda t: t.outcome.verdict not in ("leak", "clean"))
        self._first = {attempt.point: attempt for attempt in reversed(ranked)}
        turns = [self._leak_turn(*ends) for ends in found.leaks.changes]
        turns += [self._peak_turn(*ends) for ends in found.peaks.changes]
        self.turns = sorted(turns, key=lambda turn: points.index(turn.after.point))
        self._gravest = sorted(
            self.turns[:: -1 if open_start else 1],
            key=lambda turn: (0, 0) if turn.flips else (1 + bool(turn.peak), -turn.factor),
        )

    def _leak_turn(self, low: int, high: int) -> Turn:
        runs = self._found.leaks.answers[low], self._found.leaks.answers[high]
        changed = differences(*runs)
        quantity = min(changed, key=lambda each: changed[each] != "above")
        rates = (growth.growth_over(side).get(quantity, growth.Interval()).low for side in runs)
        return self._turn(low, high, quantity.meter, changed[quantity], rates)

    def _peak_turn(self, low: int, high: int) -> Turn:
        answers = self._found.peaks.answers
        changes = peak_differences(answers[low], answers[high], self._found.peak_limit)
        peak = min(changes, key=lambda change: change.order != "above")
        turn = self._turn(low, high, peak.meter, peak.order, (peak.before, peak.after))
        return replace(turn, peak=peak)

    def _turn(
        self, low: int, high: int, meter: Meter, order: growth.Order, sizes: Iterable[float]
    ) -> Turn:
        less, more = sorted(sizes)
        return Turn(
            before=self._first[self._points[low]],
            after=self._first[self._points[high]],
            between=self._points[low + 1 : high],
            meter=meter,
            is_worse=order == "above",
            factor=more / less if less else math.inf,
        )

    def lines(self, public: bool = False) -> Iterator[str]:
        """The `public` ones go into a bug report, so they hold no error, pool or parameter."""
        for turn in self.turns:
            if turn in self._gravest[:SHOWN]:
                yield from self._told(turn, public)
        if smaller := [turn.after.point.name for turn in self._gravest[SHOWN:]]:
            yield f"It changes less at {listed(smaller, 8)}"
        points, answers = self._points, self._found.leaks.answers
        with_peaks = sorted(filter(self._found.peaks.answers.get, self._found.peaks.answers))
        decided = [points[at] for at in sorted(filter(answers.get, answers))]
        if decided:
            yield from self._of_leaks(decided[0], decided[-1], public)
        elif with_peaks:
            yield f"Whether it leaks is open: {self._describe(points[with_peaks[-1]], public)}"
        else:
            yield from self._failure()
            return
        runs, limit = [self._found.peaks.answers[at] for at in with_peaks], self._found.peak_limit
        if runs[1:] and not self.turns and growth.peak_order(runs[-1], runs[0], limit) == "alike":
            yield "No peak changed either."
        named = {point for turn in self.turns for point in turn.between}
        silent = [at for at in sorted(answers) if not answers[at]]
        failed = [points[at] for at in silent if decided or at not in with_peaks]
        if labels := [point.label for point in failed if point not in named]:
            yield f"These gave no verdict: {listed(labels, 8)}"
        if len(answers) < len(points):
            yield (
                f"{len(answers):,} of {len(points):,} were tried. A change that came and went "
                "between two that agree shows only with --all."
            )

    def _of_leaks(self, low: SearchPoint, high: SearchPoint, public: bool) -> Iterator[str]:
        """What the turns do not say, from the oldest and the newest point with a verdict."""
        verdicts = {self._first[end].outcome.verdict for end in (low, high)}
        opening = "No change of a leak" if self.turns else "No change"
        if low == high:
            yield f"{opening}: only {self._package} {low.label} gave a verdict, {verdicts.pop()}."
        elif not self._found.leaks.changes:
            ends = f"{self._package} {low.label} and {high.label}"
            agree = f"agree, both are {min(verdicts)}" if len(verdicts) == 1 else None
            yield f"{opening}: {ends} {agree or 'could not be told apart'}."
            if "leak" in verdicts:
                yield from (f"  {p.label}: {self._describe(p, public)}" for p in (low, high))
        if self._open_start and low == self._points[0] and self._first[low].outcome.findings:
            yield f"It leaks at {low.label} already: --from names an older start."

    def _failure(self) -> Iterator[str]:
        first, tried = self._points[0], len(self._found.leaks.answers)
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
        what = f": {format_change(turn.peak)}" if turn.peak else f" {words[turn.is_worse]}"
        yield f"{scenario}{what} {where} {self._package} {after.label}"
        unsure = (("?", point) for point in turn.between[:SHOWN])
        for side, point in (("before", before), *unsure, ("after", after)):
            outcome = self._first[point].outcome
            if turn.peak and turn.meter in outcome.peaks:
                yield f"  {side:8}{point.label}: {format_peak(outcome, turn.meter)}"
            else:
                yield f"  {side:8}{point.label}: {self._describe(point, public, turn.meter)}"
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
        """The fields beside `changes` tell of the first change of verdict (with an open start,
        the last), or else of the largest: of rate, or else of peak."""
        main = next(iter(self._gravest), None)
        return {
            "format": FORMAT,
            "library": self._package,
            "scenario": scenario,
            "before": main and main.before.point.name,
            "after": main and main.after.point.name,
            "leaks": ("after" if main.is_worse else "before") if main and not main.peak else None,
            "undecided": [point.name for point in main.between] if main else [],
            "changes": [turn.document() for turn in self.turns],
            "builds": len(self._found.leaks.answers),
            "results": [
                result_row(t.outcome) | {"library": self._package, "version": t.point.name}
                for t in self._tries
            ],
        }
