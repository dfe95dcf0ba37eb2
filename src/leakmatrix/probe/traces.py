"""Keeps the raw samples of a run, for benchmarks/verdict_traces.py to replay."""

from __future__ import annotations

import gzip
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Sequence

from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.timeline import Timeline

FORMAT = 1
FOLDER = "LEAKMATRIX_TRACES"  # the variable that asks for traces, and says where they go


def _changes(values: Sequence[int]) -> list[int]:
    return [after - before for before, after in zip([0, *values], values)]


def keep(name: str, samples: Samples) -> None:
    """Each column holds changes, which pack well. A meter that came late has a shorter one."""
    folder = os.environ.get(FOLDER)
    if not folder or not samples.steps:
        return
    trace = {
        "format": FORMAT,
        "scenario": name,
        "steps": _changes(samples.steps),
        "microseconds": _changes([round(1e6 * time) for time in samples.times]),
        "meters": {meter: _changes(each.values) for meter, each in samples.series.items()},
    }
    os.makedirs(folder, exist_ok=True)
    stem = os.path.join(folder, re.sub(r"[^\w.-]+", "_", name))
    path, run = f"{stem}.json.gz", 1
    while os.path.exists(path):
        run += 1
        path = f"{stem}.{run}.json.gz"
    with open(path, "wb") as file:
        file.write(gzip.compress(json.dumps(trace, separators=(",", ":")).encode(), mtime=0))


def keep_timelines(timelines: Iterable[Timeline]) -> None:
    """Of a watched program, to find out why it got its verdict."""
    if folder := os.environ.get(FOLDER):
        os.makedirs(folder, exist_ok=True)
        text = json.dumps([*timelines], default=lambda o: [*o] if isinstance(o, deque) else vars(o))
        with open(os.path.join(folder, f"watch-{os.getpid()}.json.gz"), "wb") as file:
            file.write(gzip.compress(text.encode(), mtime=0))
