"""Blame by axis: one sentence on what a leak follows, which claims only what the cells show.

A cause is a set of values on up to three axes that takes in leaking cells and no clean one. Where
causes on other axes take in the same leaks, the cells cannot tell them apart. Sets of cells are
integers, one bit for each cell.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, combinations
from operator import and_, or_

from leakmatrix.model.growth import PADDING, Interval, compare, differences, growth_of
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_reach
from leakmatrix.reports.dimensions import Dimension, Point, in_order, points, spell
from leakmatrix.results.table import Column, Entry, natural, release
from leakmatrix.text import listed

Cause = dict[Dimension, set[str]]

_MAX_CAUSES = 3
_MAX_AXES = 3


def blame(columns: Sequence[Column], scenario: str) -> str:
    """Say what a scenario's leak follows among the columns of one library."""
    cells = _Cells(columns, scenario, exact=False)
    warning = _unequal(columns, scenario, cells.smallest)
    if not cells.clean:
        return cells.everywhere() + warning
    # Patch releases differ between machines by chance, so they are blamed only if nothing else is.
    sentence = _sentence(cells) or _sentence(_Cells(columns, scenario, exact=True))
    share = f"{cells.leaks.bit_count():,} of {cells.measured.bit_count():,}"
    sentence = sentence or f"Leaks in {share} cells measured, and follows no axis."
    return sentence + warning


def _sentence(cells: "_Cells") -> str | None:
    causes: list[list[Cause]] = []
    left = cells.leaks
    while left and len(causes) < _MAX_CAUSES and (rivals := cells.best_causes(left)):
        causes.append(rivals)
        left &= ~cells.within(rivals[0])
    if left:
        return None
    for rivals in list(causes):  # a later cause may take in all of an earlier one
        others = reduce(or_, (cells.within(c[0]) for c in causes if c is not rivals), 0)
        if not cells.leaks & ~others:
            causes.remove(rivals)
    if len(causes) == 1 and len(causes[0]) > 1:
        return f"Leaks {cells.name(causes[0][0] | causes[0][1])}, but {cells.doubt(*causes[0][:2])}"
    found = [rivals[0] for rivals in causes]
    if len(found) == 1:
        sentence = f"Leaks {cells.name(found[0], only=True)}{cells.breadth(found[0])}"
    else:
        sentence = "Leaks " + ", and also ".join(map(cells.name, found))
    if doubted := next((rivals for rivals in causes if len(rivals) > 1), None):
        return f"{sentence}, but {cells.doubt(*doubted[:2])}"
    return sentence + cells.untested(found)


def _smallest_leaks(columns: Sequence[Column], scenario: str) -> list[Outcome]:
    """One for each meter that leads a leak's findings."""
    outcomes = (entry.outcome for column in columns if (entry := column.entries.get(scenario)))
    leaks = [outcome for outcome in outcomes if outcome.verdict == "leak" and outcome.findings]
    leaks.sort(key=lambda outcome: outcome.findings[0].per_step, reverse=True)
    return list({outcome.findings[0].meter: outcome for outcome in leaks}.values())


def _would_show(clean: Outcome, leak: Outcome) -> bool:
    return "below" in differences(growth_of(clean), growth_of(leak)).values()


def _levelled_off(clean: Outcome, leak: Outcome) -> bool:
    """Whether a longer run grew alike, over the steps on which the leak was judged."""
    finding = leak.findings[0]
    curves = (
        zip(c.steps, c.values, strict=False) for c in clean.curves if c.meter == finding.meter
    )
    readings = [(step, value) for curve in curves for step, value in curve if step <= leak.steps]
    if clean.steps <= leak.steps or len(readings) < 2:
        return False
    (first, low), (last, high) = readings[(len(readings) - 1) // 2], readings[-1]
    rate = (high - low) / max(1, last - first)
    early = Interval(rate, rate).widened(PADDING)
    return compare(early, Interval(finding.low, finding.high)) != "below"


def _unequal(columns: Sequence[Column], scenario: str, smallest: Sequence[Outcome]) -> str:
    """A warning, where a cell may be clean only because of how far it was followed."""
    outcomes = [(c, e.outcome) for c in columns if (e := c.entries.get(scenario))]
    doubts = {}
    for column, clean in (pair for pair in outcomes if pair[1].verdict == "clean"):
        ran = f"{column.axes.id} ran {count(clean.steps, 'step')}"
        for leak in smallest:
            if not _would_show(clean, leak):
                reach = format_reach({f.meter: clean.reach.get(f.meter, 0) for f in leak.findings})
                seen = f"a reach of {reach}" if reach else f"no {leak.findings[0].meter} meter"
                doubts[column] = f"{ran} with {seen}, and could hide it"
            elif _levelled_off(clean, leak):
                doubts[column] = (
                    f"{ran}, grew as fast for the first {leak.steps:,} and then levelled off"
                )
    if not doubts:
        return ""
    more = f" ({len(doubts) - 1:,} more in doubt)" if len(doubts) > 1 else ""
    return f" The cells were not judged over the same steps: {next(iter(doubts.values()))}{more}."


def _bits(cells: int) -> Iterator[int]:
    while cells:
        yield (cells & -cells).bit_length() - 1
        cells &= cells - 1


class _Cells:
    """One scenario's verdicts across a library's columns."""

    def __init__(self, columns: Sequence[Column], scenario: str, *, exact: bool) -> None:
        self.columns = columns
        self.points = points(columns, exact=exact)
        self.having: dict[Dimension, defaultdict[str, int]] = {
            axis: defaultdict(int) for axis in in_order(self.points)
        }
        verdicts: defaultdict[str, int] = defaultdict(int)
        self.smallest = _smallest_leaks(columns, scenario)
        for index, column in enumerate(columns):
            verdicts[self._verdict(column.entry_for(scenario))] |= 1 << index
            for axis, value in self.points[index].items():
                self.having[axis][value] |= 1 << index
        self.leaks, self.clean = verdicts["leak"], verdicts["clean"]
        self.coarse = verdicts["coarse"]
        self.measured = self.leaks | self.clean
        measured_ids = {columns[index].axes.id for index in _bits(self.measured)}
        undecided = verdicts["not-run"] | verdicts["error"] | verdicts["inconclusive"]
        self.holes = sum(1 << i for i in _bits(undecided) if columns[i].axes.id not in measured_ids)

    def _verdict(self, entry: Entry | None) -> str:
        """A `coarse` cell is clean, but no evidence: it would be so with the leak too."""
        if entry is None:
            return "skipped"
        hides = (not _would_show(entry.outcome, leak) for leak in self.smallest)
        return "coarse" if entry.verdict == "clean" and any(hides) else entry.verdict

    def values(self, axis: Dimension, cells: int) -> list[str]:
        return sorted((v for v, having in self.having[axis].items() if having & cells), key=natural)

    def within(self, cause: Cause) -> int:
        sets = (reduce(or_, (self.having[a][v] for v in values)) for a, values in cause.items())
        return reduce(and_, sets, -1)

    def best_causes(self, left: int) -> list[Cause]:
        """The simplest causes that take in the first leak left and the most others."""
        seed = self.points[next(_bits(left))]
        # An axis that no clean cell has, such as the driver beside CPU cells, only echoes the ICD.
        axes = [axis for axis in seed if self.values(axis, self.clean)]
        scored = []
        for size in range(1, _MAX_AXES + 1):
            for chosen in combinations(axes, size):
                cause = {axis: {seed[axis]} for axis in chosen}
                if not self.within(cause) & self.clean:
                    self._widen(cause)
                    scored.append((((self.within(cause) & left).bit_count(), -size), cause))
        best = max((score for score, _ in scored), default=None)
        rivals = [cause for score, cause in scored if score == best]
        return [c for c in rivals if self.within(c) & left == self.within(rivals[0]) & left]

    def _widen(self, cause: Cause) -> None:
        """Take in every further value that adds a leak and no clean cell."""
        for axis in cause:
            others = self.within({a: values for a, values in cause.items() if a != axis})
            for value, having in self.having[axis].items():
                if having & others & self.leaks and not having & others & self.clean:
                    cause[axis].add(value)

    def name(self, cause: Cause, *, only: bool = False) -> str:
        """`from 0.13.0 on`, `on PoCL 6.0`, `on 2.0 with nvidia`."""
        sentence, after_span = "", False
        for axis in (axis for axis in self.having if axis in cause):
            others = self.within({a: values for a, values in cause.items() if a != axis})
            span = _span(axis, cause[axis], self.values(axis, self.measured & others))
            if span:
                sentence += f" {span}"
            elif sentence:
                sentence += f"{', only' * after_span} with {_values(axis, cause[axis])}"
            else:
                sentence = f"{'only ' * only}{axis.word} {_values(axis, cause[axis])}"
            after_span = span is not None
        return sentence.strip()

    def breadth(self, cause: Cause) -> str:
        """How far the leak was seen along the axes that are not blamed."""
        leaks = self.within(cause) & self.leaks
        every, some = [], []
        varied = [a for a in self.having if a.axis and len(self.values(a, self.measured)) > 1]
        for axis in varied:
            seen, measured = self.values(axis, leaks), self.values(axis, self.measured)
            # Of an ICD and its version, one says enough.
            said = any(a.axis == axis.axis and a.word == "on" for a in varied[: varied.index(axis)])
            if axis in cause or said or not seen or self._decides(axis, cause):
                continue
            if seen != measured:
                some.append(_values(axis, set(seen)))
            else:
                every.append(axis.name + " measured" * (len(self.values(axis, -1)) > len(seen)))
        spread = f", on every {listed(every)}" if every else ""
        return spread + (f" (measured there only with {', with '.join(some)})" if some else "")

    def _decides(self, axis: Dimension, cause: Cause) -> bool:
        """Whether some value of an axis rules a cause out, as a CPU's ICD does any driver."""
        possible = self.within({a: set(self.having[a]) for a in cause})
        return any(h & self.measured and not h & possible for h in self.having[axis].values())

    def _can_exist(self, point: Point) -> bool:
        """Each value must be known beside the other dimensions: only PoCL has a PoCL version."""
        possible = self.within({axis: set(self.having[axis]) for axis in point})
        return all(self.having[axis][value] & possible for axis, value in point.items())

    def everywhere(self) -> str:
        """The sentence for a leak with no clean cell beside it."""
        number = self.leaks.bit_count()
        which = "that could show it" if self.coarse else "measured"
        if number > 1:
            rest = f"; {count(self.holes.bit_count(), 'cell')} not measured" if self.holes else ""
            return f"Leaks in {'both' if number == 2 else f'all {number:,}'} cells {which}{rest}."
        sentence = f"Leaks in the only cell {which}; one cell cannot tell what it follows"
        if not self.holes:
            return f"{sentence}."
        leak = self.points[next(_bits(self.leaks))].items()
        nearest = min(_bits(self.holes), key=lambda hole: len(leak - self.points[hole].items()))
        return f"{sentence}, so run {self.columns[nearest].axes.id} next."

    def doubt(self, one: Cause, other: Cause) -> str:
        """That two causes fit, and a cell that only one of them takes in."""
        mine, theirs = [a for a in one if a not in other], [a for a in other if a not in one]
        doubt = (
            f"the cells run cannot tell whether it follows the {listed([a.name for a in mine])} "
            f"or the {listed([a.name for a in theirs])}"
        )
        deciding = (self.within(one) ^ self.within(other)) & self.holes & self._has(one | other)
        if deciding:
            return f"{doubt}; {self._cell(deciding)} would settle it."
        crossings = chain(self._crossings(one, theirs), self._crossings(other, mine))
        if point := next(filter(self._can_exist, crossings), None):
            cell = " with ".join(
                _values(axis, {point[axis]}) for axis in self.having if axis in point
            )
            return f"{doubt}; {cell} would settle it, if it can be run."
        return f"{doubt}."

    def _crossings(self, cause: Cause, axes: list[Dimension]) -> Iterator[Point]:
        """A leaking cell's values for a cause, with a clean cell's on the other axes."""
        leak = self.points[next(_bits(self.within(cause) & self.leaks))]
        tried = [self.points[index].items() for index in _bits(self.measured)]
        for clean in (self.points[index] for index in _bits(self.clean)):
            if clean.keys() >= set(axes):
                point = {a: leak[a] for a in cause} | {a: clean[a] for a in axes}
                if not any(point.items() <= cell for cell in tried):
                    yield point

    def untested(self, causes: list[Cause]) -> str:
        """End the sentence with the cells that could still change it."""
        blamed = reduce(or_, map(self.within, causes))
        unseen = [
            having
            for axis in {axis for cause in causes for axis in cause}
            for having in self.having[axis].values()
            if not having & self.measured
        ]
        deciding = self.holes & reduce(or_, unseen, blamed) or self.holes
        if not deciding:
            return "."
        more = self.holes.bit_count() - 1
        return f"; not measured: {self._cell(deciding)}{f' and {more:,} more' if more else ''}."

    def _has(self, cause: Cause) -> int:
        """The cells that have a measured value on each of a cause's axes."""
        return self.within({axis: set(self.values(axis, self.measured)) for axis in cause})

    def _cell(self, cells: int) -> str:
        return self.columns[next(_bits(cells))].axes.id


def _values(axis: Dimension, values: set[str]) -> str:
    return axis.prefix + listed([spell(axis, value) for value in sorted(values, key=natural)], 6)


def _span(axis: Dimension, values: set[str], measured: list[str]) -> str | None:
    """Several values as a range, if they are releases with no clean one among them."""
    releases = [value for value in measured if release(value.rpartition("==")[2])]
    if not axis.ordered or len(values) < 2 or not values <= set(releases):
        return None
    releases.sort(key=lambda value: natural(value.rpartition("==")[2]))
    places = [place for place, value in enumerate(releases) if value in values]
    first, last = releases[places[0]], releases[places[-1]]
    if places[-1] - places[0] >= len(places) or len(places) == len(releases):
        return None
    if last == releases[-1] and len(releases) == len(measured):
        return f"from {axis.prefix}{first} on"
    return f"from {axis.prefix}{first} to {last}"
