"""`leakmatrix doctor`: check what a run relies on, and say what to do about each fault."""

import argparse
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from leakmatrix import console
from leakmatrix.commands._options import MATRIX, matching
from leakmatrix.environments.bundle import Bundle
from leakmatrix.errors import ExitCode, LeakmatrixError, Unavailable
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import Icd, built_in
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.model.axes import Axes
from leakmatrix.model.meters import row_of
from leakmatrix.results.store import CellResult
from leakmatrix.runners.base import Runner, bare
from leakmatrix.runners.choice import add_runner_arguments, choose_runner
from leakmatrix.runners.gpus import gpu_faults, local_gpus
from leakmatrix.runners.machine import fitting, needs_gpu
from leakmatrix.runners.measure import identify

START_ENGINE = (
    "start Docker and join the `docker` group, or run `podman system service`, or set DOCKER_HOST. "
    "Until then cells run in local folders"
)
INSTALL_DRIVER = (
    "if there is a card, install its driver, and check that no variable such as "
    "CUDA_VISIBLE_DEVICES hides it. Without one, GPU cells are not-run"
)
FIX_CELL = "fix what the message or the log names; `leakmatrix clean` drops what was built"


@dataclass(frozen=True)
class Check:
    state: Literal["ok", "note", "FAULT"]
    subject: str
    found: str
    remedy: str = ""

    def __str__(self) -> str:
        lines = [*self.found.splitlines(), *([f"to do: {self.remedy}"] if self.remedy else [])]
        text = "\n".join(textwrap.fill(line, 76, break_on_hyphens=False) for line in lines)
        head = f"{self.state:<6}{self.subject:<17} "
        return head + textwrap.indent(text, " " * 24).lstrip()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--file",
        type=Path,
        help="the matrix whose ICDs and drivers to check (default: matrix.yaml, if there is one)",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="AXIS=VALUE",
        help="check only what these cells need; may be repeated",
    )
    add_runner_arguments(parser)


def run(args: argparse.Namespace) -> ExitCode:
    matrix = load(args.file or MATRIX) if args.file or MATRIX.exists() else None
    cells = matching(matrix.cells if matrix else _usual(bool(args.only)), args.only, "--only")
    faults = 0
    for check in _checks(args, matrix, cells):
        console.answer(str(check))
        faults += check.state == "FAULT"
    console.answer(f"\n{faults or 'no'} fault{'s' * (faults != 1)} found")
    return ExitCode.UNDECIDED if faults else ExitCode.OK


def _usual(every: bool) -> list[Cell]:
    """With no matrix: each card's ICDs, and the first for a CPU, since each takes a build."""
    icds = [icd for icd in built_in().values() if icd.library]
    first = next(icd for icd in icds if not icd.vendor)
    taken = sorted(
        (i for i in icds if every or i.vendor or i is first), key=lambda i: i is not first
    )
    return [Cell(axes=Axes(id=icd.name, icd=icd.name), icd=icd) for icd in taken]


def _checks(
    args: argparse.Namespace, matrix: Matrix | None, cells: Sequence[Cell]
) -> Iterator[Check]:
    try:
        runner = choose_runner(args.runner, matrix, python=args.python, image=args.image)
    except Unavailable as error:
        yield Check("FAULT", "engine", str(error), START_ENGINE)
        return
    with closing(runner):
        if runner.name == "docker":
            yield Check("ok", "engine", f"cells run {runner.place}")
        elif args.runner == "auto" and not args.python:
            yield Check("note", "engine", "none answers", START_ENGINE)
        for gpu in local_gpus():
            yield Check("ok", "GPU", f"{gpu.name}, driver {gpu.driver}")
        for fault in gpu_faults():
            yield Check("FAULT", "GPU", fault.found, fault.remedy)
        if not (local_gpus() or gpu_faults()):
            yield Check("note", "GPU", "this machine has none", INSTALL_DRIVER)
        for cell in _one_for_each_icd(cells):
            yield from _cell_checks(cell, runner)


def _one_for_each_icd(cells: Sequence[Cell]) -> Iterator[Cell]:
    for cell in {(cell.icd, cell.driver, cell.vendor): cell for cell in cells}.values():
        # A bundle holds only the matrix's own cells.
        light = cell if Bundle.in_use() else bare(cell)
        name = cell.icd.spelling if cell.icd.library or not cell.vendor else "GPU alone"
        name += f" {cell.driver.spelling}" if cell.driver else ""
        yield replace(light, axes=replace(cell.axes, id=name))


def _cell_checks(cell: Cell, runner: Runner) -> Iterator[Check]:
    name = cell.axes.id
    try:
        if needs_gpu(cell):
            fitting(cell, runner.gpus(cell))
    except Unavailable as error:
        yield Check("note", name, f"not-run here: {error}")
        return
    except LeakmatrixError as error:
        yield Check("FAULT", name, "see the GPU's fault above" if gpu_faults() else str(error))
        return
    with console.Progress(1) as progress, progress.task(name) as status:
        result = identify(cell, runner, status)
    yield from diagnose(result, cell.icd)
    if needs_gpu(cell) and runner.name == "docker" and result.identity and result.identity.gpu:
        yield Check("ok", "  GPU access", f"{result.identity.gpu}, through {runner.gpu_access}")


def diagnose(result: CellResult, icd: Icd) -> Iterator[Check]:
    """What a cell's identity and proofs say about the machine."""
    name = result.cell.id
    for fault in result.outcomes:
        remedy = FIX_CELL if fault.verdict == "error" else ""  # what is lacking says what to do
        log = fault.log.splitlines()[-10:]
        yield Check("FAULT", name, "\n".join([fault.reason, *log]), remedy)
    if (identity := result.identity) is None:
        return
    if identity.mismatches:
        loads = f"{Path(icd.library).name} is installed and loads, and that " if icd.library else ""
        remedy = f"check that {loads}the environment brings no ICD of its own"
        yield Check("FAULT", name, "\n".join(identity.mismatches), remedy)
    else:
        seen = filter(None, [identity.platform, identity.device])
        yield Check("ok", name, "; ".join(seen) or "no OpenCL, as asked")
    for proof in result.proofs:
        if proof.ok:
            yield Check("ok", f"  {proof.meter}", proof.detail)
        else:
            row, found = row_of(proof.meter), f"blind: {proof.detail}"
            yield Check("note" if row.optional else "FAULT", f"  {proof.meter}", found, row.remedy)
