"""`leakmatrix bisect`: find the releases, commits or ICD versions at which a leak changes."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.bisect import answers
from leakmatrix.bisect.bisection import Bisection, default_cell, lacks_package
from leakmatrix.bisect.points import SearchPoint, best_python, icd_points, points_between
from leakmatrix.bisect.summary import Answer
from leakmatrix.commands._options import matching
from leakmatrix.commands._target import Target
from leakmatrix.environments.recipe import project_of
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.explain.write_up import REPORT, add_since, default_folder
from leakmatrix.matrix import icds, values
from leakmatrix.matrix.cells import Cell, Release
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.protocol import Job
from leakmatrix.runners.choice import add_runner_arguments, choose_runner
from leakmatrix.runners.machine import why_not
from leakmatrix.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="FILE|FILE::TEST", help="a scenario file, or a pytest test")
    add("--library", required=True, metavar="NAME", help="its name on PyPI, conda:NAME, or an ICD")
    add("--from", dest="start", required=True, metavar="V", help="a release, or git+URL@REF")
    add("--to", dest="end", required=True, metavar="V", help="a release, latest, or a git ref")
    add("--scenario", metavar="NAME", help="one of the file's (default: the first that changes)")
    add("--all", action="store_true", help="try every version, not only those that a search needs")
    add("--icd", help="as in a matrix (default: one for the CPU where OpenCL is used, else none)")
    add("--python-version", metavar="3.X", help="default: the one that most versions run on")
    for option, what in (("--with", "Python requirement"), ("--conda-with", "conda-forge package")):
        add(option, action="append", default=[], metavar="SPEC", help=f"a further {what}")
    add("-f", "--file", type=Path, help="a matrix, to start from its first cell of the library")
    add("--only", action="append", default=[], metavar="AXIS=VALUE", help="chooses that cell")
    add_runner_arguments(parser, existing=False)
    add(
        "--out", type=Path, metavar="DIR", help="where `explain` wrote the bug report, if elsewhere"
    )
    add("--json", action="store_true", help="print the answer as JSON")


def run(args: argparse.Namespace) -> ExitCode:
    matrix = load(args.file or "matrix.yaml") if args.file or args.only else None
    target = _target(Target.parse(args.path, args.scenario), matrix)
    base, package, points = _range(args, target, matrix)
    python = args.python_version or (base.python if matrix else best_python(points))
    base = replace(target.cell(replace(base, scenarios=())), python=values.python(python))
    console.say(
        f"{package}: {len(points):,} to search, from {points[0].label} to {points[-1].label}; "
        + ", ".join(
            [f"Python {base.python}", f"ICD {base.icd.name}", *map(str, base.pip), *base.conda]
        )
    )
    if isinstance(first := points[0].source, Release) and not (first.conda or points[0].needs.day):
        console.warn("the index gives no upload times, so old releases get today's dependencies")

    def job(own: Job, scenario: str | None) -> Job:
        own = replace(target.job(own), only=Filter.parse(args.only).scenarios)
        return replace(own, scenario=scenario or own.scenario)

    # No lock knows these versions.
    with closing(choose_runner(args.runner, matrix and replace(matrix, locked=False))) as runner:
        bisection = Bisection(
            base, package, points, runner, job, any_python=not args.python_version
        )
        found = bisection.run(every=args.all)
    summary = Answer(package, points, found, bisection.tries)
    failures = [t for t in bisection.tries if t.outcome.verdict == "error" and t.outcome.log]
    if failures and not (summary.turns or lacks_package(failures[0].outcome)):
        console.show_log(f"the log of {failures[0].point.label} ends:", failures[0].outcome.log)
    message = printable("\n".join(summary.lines()))
    if args.json:
        console.say(message)
        console.answer_json(summary.document(bisection.scenario))
    else:
        console.answer(message)
    if target.file and bisection.scenario and any(found.answers.values()):
        public = printable("\n".join(summary.lines(public=True)))
        answers.keep(target.file, bisection.scenario, public)
        if add_since(out := args.out or default_folder(bisection.scenario), public):
            console.say(f"This is now in {out / REPORT}")
    return ExitCode.OK if summary.turns else ExitCode.UNDECIDED


def _target(target: Target, matrix: Matrix | None) -> Target:
    """A name, or a test as a report spells it, is looked up in the matrix."""
    if matrix and not (target.file and target.file.is_file()):
        target = next((each for cell in matrix.cells for each in target.in_cell(cell)), target)
    return target.existing()


def _range(
    args: argparse.Namespace, target: Target, matrix: Matrix | None
) -> tuple[Cell, str, list[SearchPoint]]:
    """All of a point's cell but its version, the name of what changes, and the points."""
    assert target.file
    known = icds.of_project(matrix.path.parent if matrix else Path.cwd())
    rows = _rows_named(args.library, known)
    package = (
        args.library.lower() if rows else values.package_name(args.library.removeprefix("conda:"))
    )
    from_conda = args.library.startswith("conda:")
    pip = tuple(map(values.requirement, getattr(args, "with")))
    if matrix:
        terms = [f"icd={row.name}" for row in rows] or [f"library={package}"]
        cell = _cell_of(matrix, args.only, terms, target)
        if not rows:
            if not cell.packages:
                raise UsageError(
                    f"the library {package} installs no package, so it has no versions"
                )
            own = cell.packages[0]
            package, from_conda = own.name, isinstance(own.source, Release) and own.source.conda
    else:
        cell = default_cell(target.file, package, [*pip, *args.conda_with], known)
        cell = replace(cell, icd=rows[0] if rows else cell.icd)
    cell = replace(
        cell,
        icd=icds.parse_icd(args.icd, known) if args.icd else cell.icd,
        pip=(*cell.pip, *pip),
        conda=(*cell.conda, *map(values.conda_spec, args.conda_with)),
    )
    ends = (args.start, args.end)
    if not rows:
        name = project_of(package)
        return cell, package, points_between(name, ends, from_conda=from_conda, indexes=cell.index)
    if cell.icd.name not in [row.name for row in rows]:
        raise UsageError(
            f"the ICD {cell.icd.name} is not {rows[0].product}: pass --icd {rows[0].name}"
        )
    return cell, package, icd_points(cell.icd, ends)


def _rows_named(library: str, known: Mapping[str, Icd]) -> list[Icd]:
    """The ICDs of that name or product, those that need no card first."""
    name = library.lower()
    if name in known and known[name].apt and not known[name].conda:
        raise UsageError(f"the ICD {name} comes from Debian, which has one version for each base")
    rows = [icd for icd in known.values() if icd.conda and name in (icd.name, icd.product.lower())]
    return sorted(rows, key=lambda icd: bool(icd.vendor))


def _cell_of(matrix: Matrix, only: Sequence[str], terms: Sequence[str], target: Target) -> Cell:
    """Of the cells that fit any of the terms, the first that lists the file and can run here."""
    wanted = Filter.parse(terms)
    chosen = matching(matrix.cells, only, "--only")
    cells = [c for c in chosen if wanted.matches(c.axes)] or matching(chosen, terms, "--library")
    return min(cells, key=lambda cell: (not target.in_cell(cell), bool(why_not(cell))))
