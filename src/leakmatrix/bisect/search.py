"""The search for the places where an answer changes. It knows points only by their index."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

GIVE_UP = 5  # points without an answer, when no point has given one
LEAST = 10  # points are tried, since a leak may come and go between two that agree

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Searched(Generic[T]):
    answers: Mapping[int, Sequence[T]]  # of each point that was tried; none if it gave too few
    changes: list[tuple[int, int]]  # no point between the two differs from either


def find_changes(
    count: int,
    judge: Callable[[int], T | None],
    differ: Callable[[Sequence[T], Sequence[T]], object],
    needed: Callable[[Sequence[T], Sequence[T]], int],
    least: int = LEAST,
    likely: Sequence[int] = (),
) -> Searched[T]:
    """Each side of a change must give as many answers as are `needed` against the other side.

    The ends and the `likely` points are tried in any case.
    """
    answers: dict[int, list[T]] = {}
    while True:
        changes = _changes(answers, differ)
        sides = [*changes, *((high, low) for low, high in changes)]
        unconfirmed = (a for a, b in sides if len(answers[a]) < needed(answers[a], answers[b]))
        point = next((at for at in (0, count - 1, *likely) if at not in answers), None)
        if point is not None or (point := _next_point(count, answers, changes, least)) is not None:
            answers[point] = [] if (answer := judge(point)) is None else [answer]
        elif (point := min(unconfirmed, default=None)) is not None:
            if (answer := judge(point)) is None:
                answer = judge(point)
            answers[point] = [] if answer is None else [*answers[point], answer]
        else:
            return Searched(answers=answers, changes=changes)


def _changes(
    answers: Mapping[int, Sequence[T]], differ: Callable[[Sequence[T], Sequence[T]], object]
) -> list[tuple[int, int]]:
    """The nearest points that differ. Neighbours may be alike all along a slow drift."""
    changes: list[tuple[int, int]] = []
    alike: list[int] = []
    for point in sorted(filter(answers.get, answers)):
        earlier = next((at for at in reversed(alike) if differ(answers[at], answers[point])), None)
        if earlier is not None:
            changes.append((earlier, point))
            alike.clear()
        alike.append(point)
    return changes


def _next_point(
    count: int, answers: Mapping[int, object], changes: list[tuple[int, int]], least: int
) -> int | None:
    for low, high in changes:
        between = range(low + 1, high)
        if untried := [point for point in between if point not in answers]:
            # One broken point is likely alone, and its neighbour halves the range as well.
            alone = len(between) - len(untried) <= 1
            return untried[len(untried) // 2] if alone else _in_widest_gap(untried)
    untried = [point for point in range(count) if point not in answers]
    decided = sorted(filter(answers.get, answers))
    if not decided:
        return _in_widest_gap(untried) if len(answers) < GIVE_UP or least > LEAST else None
    if len(answers) < least:
        return _in_widest_gap(untried)
    # With nothing found, step in from an end that gave no answer.
    low = max((at for at in answers if at < decided[0]), default=0)
    high = min((at for at in answers if at > decided[-1]), default=0)
    outside = [at for at in untried if low < at < decided[0] or decided[-1] < at < high]
    return None if changes else _in_widest_gap(outside)


def _in_widest_gap(points: list[int]) -> int | None:
    runs = (list(run) for _, run in groupby(enumerate(points), lambda pair: pair[1] - pair[0]))
    widest = max(runs, key=len, default=None)
    return widest[len(widest) // 2][1] if widest else None
