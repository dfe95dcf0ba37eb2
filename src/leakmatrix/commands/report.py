"""`leakmatrix report`: merge result folders and JUnit files into one table."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import msgspec

from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.matrix.loader import load
from leakmatrix.model.axes import Axes
from leakmatrix.reports.publish import Plan, publish
from leakmatrix.text import decode


@dataclass(frozen=True, kw_only=True)
class _Planned:
    """What a plan says of a cell beside its axes."""

    expected: bool = True
    reason: str | None = None
    pipeline: str | None = None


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
        help="the last run's history.json (default: the one in DIR)",
    )


def run(args: argparse.Namespace) -> ExitCode:
    return publish(
        args.paths,
        args.out,
        plan=_read_plan(args.expect) if args.expect else None,
        history=args.history,
        matrix=[load(file) for file in args.file],
        search=True,
    )


def _read_plan(path: Path) -> Plan:
    try:
        text = decode(path.read_bytes())
        cells = msgspec.json.decode(text, type=list[Axes])
        pairs = list(zip(cells, msgspec.json.decode(text, type=list[_Planned]), strict=True))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not the output of `plan --json`: {error}") from error
    return Plan(
        required=[axes for axes, planned in pairs if planned.expected],
        excused={axes: p.reason or "no job ran it" for axes, p in pairs if not p.expected},
        pipeline=next((planned.pipeline for _, planned in pairs if planned.pipeline), None),
    )
