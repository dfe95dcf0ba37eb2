"""What the commands that measure a matrix's cells share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from leakmatrix import git
from leakmatrix.commands._options import matching
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix
from leakmatrix.matrix.matcher import Filter


def add_run_arguments(parser: argparse.ArgumentParser, out: str = "reports/latest") -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="take fewer steps; a late leak can be missed")
    add(
        "--require",
        action="append",
        default=[],
        metavar="AXIS=VALUE",
        help="exit 3 unless these cells were measured; may be repeated",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"where the results go (default: {out} beside the matrix)",
    )
    add(
        "--jobs",
        type=_count,
        metavar="N",
        help="scenarios at a time (default: as many as the cores and the memory allow)",
    )


def is_tier(args: argparse.Namespace) -> bool:
    return args.tier not in (None, "all")


def is_quick(args: argparse.Namespace) -> bool:
    return args.quick or is_tier(args)


def required(args: argparse.Namespace, matrix: Matrix, cells: Sequence[Cell]) -> list[Cell]:
    """`--only` narrows `--require` on the other axes. A shard or a tier answers for its own."""
    if not args.require:
        return []
    named = matching(matrix.cells, args.require, "--require")
    narrowed = Filter({**Filter.parse(args.only).patterns, **Filter.parse(args.require).patterns})
    wanted = [cell for cell in named if narrowed.matches(cell.axes)] or named
    elsewhere = set(left_out(args, matrix, cells))
    return [cell for cell in wanted if cell.axes.id not in elsewhere]


def left_out(args: argparse.Namespace, matrix: Matrix, cells: Sequence[Cell]) -> list[str]:
    """The ids of the cells that `--only` names and that are not among `cells`."""
    taken = {cell.axes.id for cell in cells}
    named = (cell.axes.id for cell in matching(matrix.cells, args.only, "--only"))
    return [name for name in named if name not in taken]


def narrowing(cell: Cell) -> list[str]:
    """The options that leave scenarios out, which are the same for every cell."""
    return [*(f"--only=scenario={pattern}" for pattern in cell.only), *cell.pytest_options]


def commit_of_project(project: Path) -> str | None:
    """The project's commit, marked `-dirty` if a tracked file differs from it."""
    return git.describe(project) or os.environ.get("LEAKMATRIX_COMMIT") or None


def environment_options(python: str | None, image: str | None, base: Path) -> list[str]:
    """`--image` and `--python` as typed in the folder `base`, with no path of this machine."""
    if python and not image and "/" in python:
        path = Path(os.path.abspath(python))
        if path.is_relative_to(git.top_of(base) or base):
            python = os.path.relpath(path, base)
            python = python if "/" in python else f"./{python}"  # a bare name is sought on PATH
        else:
            python = "PATH_TO_PYTHON"
    return [*(["--image", image] if image else []), *(["--python", python] if python else [])]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
