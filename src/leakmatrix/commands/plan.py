"""`leakmatrix plan`: the cells, and why any cannot run."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from leakmatrix.commands._options import add_matrix_arguments, select
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.jobs import plan_jobs, served
from leakmatrix.matrix.keys import MatrixKeys
from leakmatrix.matrix.schema import json_schema
from leakmatrix.model.axes import AXES
from leakmatrix.model.units import count
from leakmatrix.results.store import pipeline
from leakmatrix.runners.machine import why_not


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the cells as a JSON list")
    parser.add_argument(
        "--schema", action="store_true", help="print the JSON schema of matrix.yaml"
    )
    github = parser.add_argument_group("for GitHub Actions")
    github.add_argument(
        "--github-output",
        type=Path,
        metavar="FILE",
        help="plan for a workflow, not for this machine, and append its jobs to FILE",
    )
    github.add_argument(
        "--gpu-runners",
        default="",
        metavar="DRIVERS",
        help="with --github-output: the drivers that have a runner, or `all` (default: none)",
    )


def run(args: argparse.Namespace) -> ExitCode:
    if args.schema:
        print(json.dumps(json_schema(MatrixKeys, "leakmatrix's matrix.yaml"), indent=1))
        return ExitCode.OK
    workflow = args.github_output is not None
    if workflow and (args.only or args.shard):
        raise UsageError("--github-output plans the whole matrix; leave out --only and --shard")
    if args.gpu_runners and not workflow:
        raise UsageError("--gpu-runners needs --github-output")
    _, cells = select(args)
    if workflow:
        reasons = _plan_workflow(cells, args.gpu_runners, args.github_output)
    else:
        reasons = {cell.axes.id: why_not(cell) for cell in cells}
    print(_json(cells, reasons, workflow) if args.json else _table(cells, reasons))
    return ExitCode.OK


def _plan_workflow(cells: Sequence[Cell], gpu_runners: str, outputs: Path) -> dict[str, str | None]:
    running = served(cells, gpu_runners)
    jobs = [
        {"name": job.name, "labels": job.labels, "cells": " ".join(job.arguments)}
        for job in plan_jobs(running)
    ]
    with outputs.open("a") as file:
        print(f"cpu={json.dumps([job for job in jobs if not job['labels']])}", file=file)
        print(f"gpu={json.dumps([job for job in jobs if job['labels']])}", file=file)
    no_runner = "needs a GPU runner, and this run has none for it"
    reasons: dict[str, str | None] = {
        cell.axes.id: (cell.driver and cell.driver.why_never()) or no_runner for cell in cells
    }
    return reasons | {cell.axes.id: None for cell in running}


def _json(cells: Sequence[Cell], reasons: Mapping[str, str | None], workflow: bool) -> str:
    """Only a workflow knows which cells no machine will run; otherwise another one may."""
    entries = (
        vars(cell.axes)
        | {"reason": (reason := reasons[cell.axes.id]), "expected": not (workflow and reason)}
        | ({"pipeline": name} if (name := pipeline()) else {})
        for cell in cells
    )
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"


def _table(cells: Sequence[Cell], reasons: Mapping[str, str | None]) -> str:
    """Padded by hand: rich takes seconds over 10,000 rows."""
    axes = [axis for axis in (*AXES, "id") if any(getattr(cell.axes, axis) for cell in cells)]
    rows = [[*("cell" if axis == "id" else axis for axis in axes), ""]]
    for cell in cells:
        reason = reasons[cell.axes.id]
        texts = [*(getattr(cell.axes, axis) or "-" for axis in axes), reason or ""]
        rows.append([text if text.isprintable() else repr(text) for text in texts])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    total = count(len(cells), "cell")
    stopped = sum(reason is not None for reason in reasons.values())
    return "\n".join([*lines, "", f"{total}; {stopped:,} cannot run here" if stopped else total])
