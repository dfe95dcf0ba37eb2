"""Counts of what a process holds, and the part of them that grows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from leakmatrix.model.sites import Site, SiteKind

MOST = 8  # sites of one kind
LEAST_SHARE = 0.01  # of the largest of the kind
# Kinds whose sizes leave out the memory behind an object, so that a small one may matter most.
BY_COUNT = ("opencl", "cuda", "holder")

T = TypeVar("T")


class Key(NamedTuple):
    kind: SiteKind
    what: str
    stack: tuple[str, ...] = ()


class Census:
    def __init__(self) -> None:
        self.counts: Counter[Key] = Counter()
        self.sizes: Counter[Key] = Counter()

    def add(self, key: Key, count: int = 1, size: int = 0) -> None:
        self.counts[key] += count
        self.sizes[key] += size


def growing(take: Callable[[], Census], advance: Callable[[int], object], steps: int) -> list[Site]:
    """What grew in each of two windows, at the lower rate. What happened once is no leak."""
    return grown(thrice(take, advance, steps), steps)


def thrice(take: Callable[[], T], advance: Callable[[int], object], steps: int) -> list[T]:
    taken = [take()]
    for _ in range(2):
        advance(steps)
        taken.append(take())
    return taken


def grown(taken: Sequence[Census], steps: int) -> list[Site]:
    def rate(first: int, middle: int, last: int) -> float:
        return max(0, min(middle - first, last - middle)) / steps

    sites = (
        Site(
            key.kind,
            key.what,
            count=rate(*(census.counts[key] for census in taken)),
            size=rate(*(census.sizes[key] for census in taken)),
            stack=key.stack,
        )
        for key in taken[-1].counts
    )
    return largest(site for site in sites if site.count or site.size >= 1)


def alive(census: Census) -> list[Site]:
    """The sites that hold most of its bytes, and for each kind one for the rest."""
    found = [
        Site(k.kind, k.what, census.counts[k], size, k.stack) for k, size in census.sizes.items()
    ]
    found.sort(key=lambda site: -site.size)
    sites = []
    for kind in dict.fromkeys(site.kind for site in found if site.size):
        own = [site for site in found if site.kind == kind and site.size]
        least = LEAST_SHARE * sum(site.size for site in own)
        sites += (top := [site for site in own[:MOST] if site.size >= least])
        if rest := own[len(top) :]:
            count, size = sum(s.count for s in rest), sum(s.size for s in rest)
            sites.append(Site(kind, f"{len(rest):,} other places", count, size))
    return sites


def largest(sites: Iterable[Site]) -> list[Site]:
    kinds: dict[SiteKind, list[Site]] = {}
    for site in sorted(sites, key=lambda site: (-site.size, -site.count)):
        kinds.setdefault(site.kind, []).append(site)
    return [site for found in kinds.values() for site in found[:MOST] if _matters(site, found[0])]


def _matters(site: Site, top: Site) -> bool:
    if top.size and site.size >= LEAST_SHARE * top.size:
        return True
    return (site.kind in BY_COUNT or not top.size) and site.count >= LEAST_SHARE * top.count
