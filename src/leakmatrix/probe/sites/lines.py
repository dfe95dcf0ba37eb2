"""The lines of Python whose memory is not freed, through tracemalloc."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from itertools import takewhile

from leakmatrix.model.sites import Site
from leakmatrix.probe.sites.census import Census, Key, grown, thrice
from leakmatrix.probe.sites.names import is_ours, place

DEPTH = 4  # frames


def find(advance: Callable[[int], object], steps: int) -> list[Site]:
    tracemalloc.start(DEPTH)
    advance(1)
    snapshots = thrice(tracemalloc.take_snapshot, advance, steps)
    tracemalloc.stop()  # before the counting, which allocates too
    return grown([*map(_census, snapshots)], steps)


def _census(snapshot: tracemalloc.Snapshot) -> Census:
    census = Census()
    for found in snapshot.statistics("traceback"):
        frames = [*takewhile(lambda frame: not is_ours(frame.filename), reversed(found.traceback))]
        if frames and not any(frame.filename == tracemalloc.__file__ for frame in frames):
            first, *rest = (place(frame.filename, frame.lineno) for frame in frames)
            census.add(Key("line", first, tuple(rest)), found.count, found.size)
    return census
