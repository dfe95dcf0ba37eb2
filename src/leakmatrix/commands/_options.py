"""The options of every command that reads a matrix."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.keys import FILTERS
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.matrix.matcher import CellIndex, Filter
from leakmatrix.matrix.shards import Shard
from leakmatrix.matrix.tiers import TIERS, tier_of

MATRIX = Path("matrix.yaml")


def add_matrix_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--file",
        type=Path,
        default=MATRIX,
        help="the matrix file (default: matrix.yaml)",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="AXIS=VALUE",
        help=f"take only these cells; may be repeated. The axes are {', '.join(FILTERS)}; "
        "scenario=NAME narrows what runs in them",
    )
    parser.add_argument(
        "--tier",
        choices=TIERS,
        help="pr: the few cells that cover every value of every axis; pairs: every pair of values; "
        "both are judged with --quick (default: all)",
    )
    parser.add_argument("-k", dest="keywords", metavar="EXPR", help="pytest's -k, for `tests`")
    parser.add_argument("-m", dest="markers", metavar="EXPR", help="pytest's -m, for `tests`")
    parser.add_argument("--machine", help=argparse.SUPPRESS)  # from a workflow's plan
    parser.add_argument("--shard", metavar="I/N", help="take the I-th of N even parts of the cells")


def select(
    args: argparse.Namespace,
    among: Callable[[Matrix], Sequence[Cell]] = lambda matrix: matrix.cells,
    matrix: Matrix | None = None,  # in place of the file's
) -> tuple[Matrix, tuple[Cell, ...]]:
    """The matrix, and those of its cells that the options leave: at least one."""
    matrix = matrix or load(args.file)
    cells = tier_of(
        _narrowed(matching(among(matrix), args.only, "--only"), args), args.tier or "all"
    )
    if args.machine and not (cells := tuple(c for c in cells if c.machine == args.machine)):
        raise UsageError(f"no cell needs a machine of the kind {args.machine}")
    if args.shard is None:
        return matrix, cells
    if not (part := Shard.parse(args.shard).of(cells)):
        raise UsageError(f"--shard {args.shard} is empty: there are more shards than cells")
    return matrix, part


def _narrowed(cells: Sequence[Cell], args: argparse.Namespace) -> Sequence[Cell]:
    """`-k` and `-m` choose among tests, and so leave out scenario files."""
    given = {"-k": args.keywords, "-m": args.markers}
    if options := tuple(f"{flag}={text}" for flag, text in given.items() if text):
        cells = [
            replace(c, scenarios=(), suites=(), pytest_options=options) for c in cells if c.tests
        ]
        if not cells:
            raise UsageError("-k and -m choose among `tests`, and none of these cells has any")
    only = Filter.parse(args.only).scenarios
    return [replace(cell, only=only) for cell in cells] if only else cells


def matching(cells: Sequence[Cell], terms: Iterable[str], option: str) -> tuple[Cell, ...]:
    """The cells that a repeated `AXIS=VALUE` option names; with no terms, all of them."""
    try:
        ids = CellIndex(cell.axes for cell in cells).find(Filter.parse(terms))
    except UsageError as error:
        raise UsageError(f"{option}: {error}") from error
    return tuple(cell for cell in cells if cell.axes.id in ids)
