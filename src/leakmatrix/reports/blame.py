"""Blame by axis: what tells the cells that leak from those that do not.

A cause is a set of values on up to three axes that takes in leaking cells and no clean one. Where
causes on other axes take in the same leaks, the cells cannot tell them apart. Sets of cells are
integers, one bit for each cell.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import NamedTuple

from leakmatrix.reports.dimensions import Dimension, in_order, is_icd, spell
from leakmatrix.reports.grid import Grid
from leakmatrix.results.table import Column, natural, release
from leakmatrix.text import listed

Cause = dict[Dimension, set[str]]

_MAX_CAUSES = 3
_MAX_AXES = 3
_MAX_VALUES = 6  # that a sentence lists


class Blame(NamedTuple):
    cause: str  # `on 2.0 with nvidia`
    place: str  # the same, to follow the library's name
    sentence: str


def follows(
    grid: Grid, bad: Collection[Column], good: Collection[Column], holes: Collection[Column] = ()
) -> Blame | None:
    """None if no axes tell the bad cells from the good. `holes` were to be measured too."""
    # Patch releases differ between machines by chance, so they are blamed only if nothing else is.
    tries = (_blame(_Cells(grid, bad, good, holes, exact=exact)) for exact in (False, True))
    return next(filter(None, tries), None)


def _blame(cells: "_Cells") -> Blame | None:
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
    if any(cells.is_scattered(rivals[0]) for rivals in causes):
        return None
    doubted = next((rivals[:2] for rivals in causes if len(rivals) > 1), None)
    found = [rivals[0] for rivals in causes]
    if len(found) == 1 and doubted:
        found = [doubted[0] | doubted[1]]
    said = cause = ", and also ".join(map(cells.name, found))
    if len(found) == 1 and not doubted:
        said = cells.name(found[0], only=True) + cells.breadth(found[0])
    end = f", but {cells.doubt(*doubted)}" if doubted else cells.untested(found)
    place = ", and ".join(cells.name(each, plain=True) for each in found)
    return Blame(cause, place, f"Leaks {said}{end}")


def _bits(cells: int) -> Iterator[int]:
    while cells:
        yield (cells & -cells).bit_length() - 1
        cells &= cells - 1


class _Cells:
    """A library's columns, sorted into those that leak, those that are clean, and holes."""

    def __init__(self, grid: Grid, *sets: Collection[Column], exact: bool) -> None:
        self.columns = grid.columns
        self.points = list((grid.exact_points if exact else grid.points).values())
        self.having: dict[Dimension, defaultdict[str, int]] = {
            axis: defaultdict(int) for axis in in_order(self.points)
        }
        for index, point in enumerate(self.points):
            for axis, value in point.items():
                self.having[axis][value] |= 1 << index
        bit = {column: 1 << index for index, column in enumerate(self.columns)}
        self.leaks, self.clean, self.holes = (sum(map(bit.__getitem__, each)) for each in sets)
        self.measured = self.leaks | self.clean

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

    def is_scattered(self, cause: Cause) -> bool:
        """Whether it only lists many versions, which any pattern would allow."""
        many = (axis for axis in cause if axis.ordered and len(cause[axis]) > _MAX_VALUES)
        return not all(self._span(axis, cause) for axis in many)

    def _span(self, axis: Dimension, cause: Cause) -> str | None:
        others = self.within({a: values for a, values in cause.items() if a != axis})
        return _span(axis, cause[axis], self.values(axis, self.measured & others))

    def name(self, cause: Cause, *, only: bool = False, plain: bool = False) -> str:
        """`from 0.13.0 on`, `on PoCL 6.0`, `on 2.0 with nvidia`."""
        sentence, after_span = "", False
        for axis in (axis for axis in self.having if axis in cause):
            span = self._span(axis, cause)
            values = _values(axis, cause[axis])
            if plain and all(is_icd(axis, value) for value in cause[axis]):
                values = f"the {values} ICD{'s' * (len(cause[axis]) > 1)}"
            if span:
                sentence += f" {span}"
            elif sentence:
                sentence += f"{', only' * after_span} with {values}"
            elif plain and axis.form == "release":
                sentence = values
            else:
                sentence = f"{'only ' * only}{axis.word} {values}"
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

    def doubt(self, one: Cause, other: Cause) -> str:
        """That two causes fit, and a cell that only one of them takes in."""
        mine, theirs = [a for a in one if a not in other], [a for a in other if a not in one]
        doubt = (
            f"the cells run cannot tell whether it follows the {listed([a.name for a in mine])} "
            f"or the {listed([a.name for a in theirs])}"
        )
        deciding = (self.within(one) ^ self.within(other)) & self.holes & self._has(one | other)
        # Only a cell of the table is advised: any other combination may not be able to exist.
        return f"{doubt}; {self._cell(deciding)} would settle it." if deciding else f"{doubt}."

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
    return axis.prefix + listed(
        [spell(axis, value) for value in sorted(values, key=natural)], _MAX_VALUES
    )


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
