"""What the container runner and the local one have in common, and a cell as a place for probes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from leakmatrix import secret
from leakmatrix.environments.builders import Builder
from leakmatrix.environments.tools import PYTEST, tool_folder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Cell, Release
from leakmatrix.matrix.suites import root_of
from leakmatrix.model.protocol import Job
from leakmatrix.runners.builds import overlaid
from leakmatrix.runners.capacity import Capacity
from leakmatrix.runners.files import folder_of
from leakmatrix.runners.gpus import Gpu, showing
from leakmatrix.runners.launch import Launcher
from leakmatrix.runners.machine import fitting, needs_gpu
from leakmatrix.runners.probing import Place, Status, silent
from leakmatrix.runners.suites import with_suites
from leakmatrix.runners.toolkit import toolkit


class Runner(Launcher, Protocol):
    name: str  # as `--runner` spells it
    place: str  # where cells run, in words
    gpu_access: str  # how its containers got a card, once one has
    builder: Builder

    def capacity(self) -> Capacity: ...

    def gpus(self, cell: Cell) -> Sequence[Gpu]:
        """The cards of the machine on which this cell would run."""


def in_cell(cell: Cell, runner: Runner, status: Status = silent) -> Place:
    """Build the cell. Raises BuildError or Unavailable."""
    gpus = fitting(cell, runner.gpus(cell)) if needs_gpu(cell) else []
    status("preparing its environment")
    toolkit()
    environment = runner.builder.build(cell)
    job = job_for(cell)
    own = {name: secret.reveal(value) for name, value in cell.env.items()}
    if job.tests:
        with suppress(BuildError):  # a host with no network may have pytest in the cell
            python = None if runner.root else environment.python
            tools = tool_folder(PYTEST, cell.python, bytecode=True, at_hand=python)
            job = replace(job, tools=str(tools))
    place = Place(
        job=job,
        launcher=runner,
        environment=environment,
        # A cell takes no variable from the host, and sees no card that it has not locked.
        variables={**environment.variables, **own, **showing(None)},
        folders=(*map(folder_of, cell.scenarios), *map(root_of, cell.tests)),
        gpus=gpus,
        status=status,
    )
    for package in reversed(cell.packages) if environment.overlays else ():  # dependencies first
        if not isinstance(package.source, Release):
            place = overlaid(place, package)
    return with_suites(place, cell)


def bare(cell: Cell) -> Cell:
    """The cell with no library, for a question about the machine."""
    return Cell(axes=cell.axes, icd=cell.icd, driver=cell.driver, gpu=cell.gpu, python=cell.python)


def job_for(cell: Cell) -> Job:
    """The cell's limits, and who it must prove to be."""
    return Job(
        timeout=cell.timeout,
        memory=cell.memory,
        must_see=cell.must_see,
        only=cell.only,
        pytest_options=cell.pytest_options,
        icd=cell.icd.spelling if cell.icd.library else None,
        icd_patterns=dict(cell.icd.patterns),
        vendor=cell.vendor,
        uses_gpu=bool(cell.vendor),
        python=cell.python if cell.proves_python else None,
        user_driver=cell.driver.version if cell.driver and cell.driver.host else None,
        driver=cell.driver.kernel_module if cell.driver else None,
        gpu=cell.driver.gpu if cell.driver else None,
        packages={
            package.name: package.source.version if isinstance(package.source, Release) else None
            for package in cell.packages
        },
        tests={str(file): names for file, names in cell.tests.items()},
    )
