"""`leakmatrix report`: merge result folders and JUnit files into one table."""

import argparse
from pathlib import Path

import msgspec

from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.reports.publish import publish
from leakmatrix.results import Axes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a folder, a result file or JUnit XML"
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
        help="the last run's history.json (default: the one in DIR)",
    )


def run(args: argparse.Namespace) -> ExitCode:
    required = _expected(args.expect) if args.expect else []
    return publish(args.paths, args.out, required=required, history=args.history)


def _expected(path: Path) -> list[Axes]:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=list[Axes])
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not the output of `plan --json`: {error}") from error
