"""`leakmatrix report`: merge result folders and JUnit files into one table."""

import argparse
from pathlib import Path

from leakmatrix.commands._publish import publish
from leakmatrix.errors import ExitCode
from leakmatrix.matrix.loader import load
from leakmatrix.results.plan import PlannedRun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a folder, a result file or JUnit XML"
    )
    parser.add_argument(
        "-f",
        "--file",
        type=Path,
        action="append",
        default=[],
        help="the matrix that results came from; may be repeated (default: those near the results)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write index.html, junit.xml, table.json and more here (default: only print)",
    )
    parser.add_argument(
        "--expect",
        type=Path,
        metavar="FILE",
        help="the output of `plan --json`: a cell in it with no fresh measurement is missing",
    )
    parser.add_argument(
        "--history",
        type=Path,
        metavar="FILE",
        help="the last run's history.json (default, or if it does not exist: the one in DIR)",
    )


def run(args: argparse.Namespace) -> ExitCode:
    return publish(
        args.paths,
        args.out,
        plan=PlannedRun.read(args.expect) if args.expect else None,
        history=args.history,
        matrices=[load(file) for file in args.file],
        search=True,
    )
