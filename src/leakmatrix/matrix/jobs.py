"""Cells -> the jobs of a GitHub Actions workflow."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.shards import Shard
from leakmatrix.matrix.spelling import hint

MAX_JOBS = 256  # GitHub's limit for one job matrix
CELLS_PER_JOB = 4  # until that limit calls for more
GPU_LABELS = ("self-hosted", "gpu")


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    labels: tuple[str, ...]  # of its GPU runner; none for a hosted one
    arguments: tuple[str, ...]  # select its cells; made of ICD names and numbers, so never quoted


def served(cells: Sequence[Cell], gpu_runners: str) -> list[Cell]:
    """The cells that have a runner. `gpu_runners` lists drivers, or says `all`."""
    named = gpu_runners.lower().replace(",", " ").split()
    drivers = [cell.driver.version for cell in cells if cell.driver]
    for name in named:
        if drivers and name not in (*drivers, "all"):
            advice = hint(name, [*drivers, "all"])
            raise UsageError(f"--gpu-runners: no cell has the driver {name!r}{advice}")

    def has_runner(cell: Cell) -> bool:
        if cell.driver:
            return "all" in named or cell.driver.version in named
        return bool(named) or not cell.icd.needs_gpu

    return list(filter(has_runner, cells))


def plan_jobs(cells: Sequence[Cell]) -> list[Job]:
    """Jobs name their cells by axis and shard, since GitHub limits the size of an output too."""
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        kind = "gpu" if cell.icd.needs_gpu else "cpu"
        groups[f"{kind}-{cell.driver.version}" if cell.driver else kind].append(cell)
    if len(groups) > MAX_JOBS:
        raise UsageError(f"a workflow has room for {MAX_JOBS - 1} drivers at most")
    jobs = []
    for name, members in groups.items():
        driver = members[0].driver
        terms = [f"icd={icd}" for icd in sorted({cell.icd.name for cell in members})]
        if driver:
            terms.append(f"driver=={driver.version}")  # a plain 580 would take 580.159's cells too
        count = min(math.ceil(len(members) / CELLS_PER_JOB), MAX_JOBS // len(groups))
        jobs += [
            Job(
                name=f"{name}-{number}-of-{count}",
                labels=_labels(members[0]),
                arguments=(*(f"--only={t}" for t in terms), f"--shard={Shard(number, count)}"),
            )
            for number in range(1, count + 1)
        ]
    return jobs


def _labels(cell: Cell) -> tuple[str, ...]:
    if cell.driver:
        return cell.driver.runs_on or (*GPU_LABELS, f"nvidia-{cell.driver.version}")
    return GPU_LABELS if cell.icd.needs_gpu else ()
