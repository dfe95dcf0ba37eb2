"""What `build` and `lock` share: work on cells side by side, where a failure costs one cell."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from leakmatrix import console
from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.matrix.cells import Cell
from leakmatrix.runners.pool import side_by_side

T = TypeVar("T")


def each_cell(work: Callable[[Cell], T], cells: Sequence[Cell], verb: str) -> list[tuple[Cell, T]]:
    """The cells for which `work` succeeded, with what it gave. The others are reported."""

    results: dict[str, T] = {}

    def one(cell: Cell) -> None:
        name, started = cell.axes.id, time.monotonic()
        try:
            with progress.task(name) as status:
                status("working")
                results[name] = work(cell)
        except (BuildError, Unavailable) as error:
            progress.done(name, f"not {verb}: {error}")
            if isinstance(error, BuildError) and error.log:
                console.show_log(f"the log of {name} ends:", error.log)
        else:
            progress.done(name, f"{verb} ({time.monotonic() - started:.0f} s)")

    jobs = 4 + len(os.sched_getaffinity(0))  # most wait for a download or for a shared layer
    with console.Progress(len(cells)) as progress:
        side_by_side(one, cells, jobs)
    return [(cell, results[cell.axes.id]) for cell in cells if cell.axes.id in results]
