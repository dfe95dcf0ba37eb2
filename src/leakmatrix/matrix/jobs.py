"""Cells -> the jobs of a GitHub Actions workflow."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import CUDA_VENDOR, Cell, Driver
from leakmatrix.matrix.shards import Shard
from leakmatrix.matrix.spelling import hint

MAX_JOBS = 256  # GitHub's limit for one job matrix
CELLS_PER_JOB = 4  # until that limit calls for more
GPU_LABELS = ("self-hosted", "gpu")


@dataclass(frozen=True, kw_only=True)
class WorkflowJob:
    name: str
    labels: tuple[str, ...]  # of its GPU runner; none for a hosted one
    arguments: tuple[str, ...]  # select its cells; made of vendors and numbers, so never quoted


def served(cells: Sequence[Cell], gpu_runners: str) -> list[Cell]:
    """The cells that some runner can measure. `gpu_runners` lists drivers, or says `all`."""
    named = gpu_runners.lower().replace(",", " ").split()
    drivers = [name for cell in cells if cell.driver for name in _hosts(cell.driver)]
    for name in named:
        if drivers and name not in (*drivers, "all"):
            advice = hint(name, [*drivers, "all"])
            raise UsageError(f"--gpu-runners: no cell has the driver {name!r}{advice}")

    def has_runner(cell: Cell) -> bool:
        if cell.driver:
            wanted = not {"all", *_hosts(cell.driver)}.isdisjoint(named)
            return wanted and not cell.driver.why_never()
        return bool(named) or not cell.vendor

    return list(filter(has_runner, cells))


def _hosts(driver: Driver) -> tuple[str, str]:
    """The names of its host's driver. The first is in the runner's default label."""
    return driver.runner or driver.kernel_module, driver.kernel_module


def plan_jobs(cells: Sequence[Cell]) -> list[WorkflowJob]:
    """Jobs name their cells by machine and shard, since GitHub limits the size of an output too."""
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.machine].append(cell)
    if len(groups) > MAX_JOBS:
        raise UsageError(f"a workflow can serve {MAX_JOBS - 1} drivers at most")
    jobs = []
    for name, members in groups.items():
        count = min(math.ceil(len(members) / CELLS_PER_JOB), MAX_JOBS // len(groups))
        jobs += [
            WorkflowJob(
                name=f"{name}-{number}-of-{count}",
                labels=_labels(members[0]),
                arguments=(f"--machine={name}", f"--shard={Shard(number, count)}"),
            )
            for number in range(1, count + 1)
        ]
    return jobs


def machines(cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """Each kind of machine that the cells need, with its runner's labels."""
    return {cell.machine: _labels(cell) for cell in cells}


def _labels(cell: Cell) -> tuple[str, ...]:
    if cell.driver:
        return cell.driver.runs_on or (*GPU_LABELS, f"{cell.vendor}-{_hosts(cell.driver)[0]}")
    if cell.vendor is None:
        return ()
    return GPU_LABELS if cell.vendor == CUDA_VENDOR else (*GPU_LABELS, cell.vendor)
