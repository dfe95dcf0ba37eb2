"""`leakmatrix bisect`: the releases, commits or ICD versions at which a leak or a peak changes."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from leakmatrix import console, secret
from leakmatrix.bisect import answers
from leakmatrix.bisect.bisection import Bisection, lacks_package
from leakmatrix.bisect.points import SERIES, SearchPoint, best_python, icd_points, points_between
from leakmatrix.bisect.summary import Answer
from leakmatrix.commands._options import MATRIX, matching
from leakmatrix.commands._script import add_script_arguments, given, matrix_of
from leakmatrix.commands._target import Target
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.explain.write_up import REPORT, add_since, default_folder
from leakmatrix.matrix import icds, values
from leakmatrix.matrix.cells import Cell, GitRef, Release
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.matrix.matcher import Filter
from leakmatrix.matrix.needs import allowed, declared
from leakmatrix.matrix.versions import LATEST
from leakmatrix.model.protocol import Job
from leakmatrix.runners.choice import add_runner_arguments, choose_runner
from leakmatrix.runners.machine import why_not
from leakmatrix.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="FILE|FILE::TEST", help="a script, a notebook, a scenario file or a test")
    add("--library", required=True, metavar="NAME", help="its name on PyPI, conda:NAME, or an ICD")
    add(
        "--from",
        dest="start",
        metavar="V",
        help=f"a release, or git+URL@REF (default: {SERIES} series of releases back)",
    )
    add(
        "--to",
        dest="end",
        default=LATEST,
        metavar="V",
        help="a release, or a git ref (default: latest)",
    )
    add("--scenario", metavar="NAME", help="one of the file's (default: the first that changes)")
    add("--all", action="store_true", help="try every version, not only those that a search needs")
    add_script_arguments(parser, axes=False)
    add("-f", "--file", type=Path, help="a matrix, to start from its first cell of the library")
    add("--only", action="append", default=[], metavar="AXIS=VALUE", help="chooses that cell")
    add_runner_arguments(parser, overlays=True)
    add(
        "--out", type=Path, metavar="DIR", help="where `explain` wrote the bug report, if elsewhere"
    )
    add("--json", action="store_true", help="print the answer as JSON")


def run(args: argparse.Namespace) -> ExitCode:
    target = Target.parse(args.path, args.scenario)
    is_in_matrix = args.file or args.only or (not target.file and MATRIX.exists())
    matrix = load(args.file or MATRIX) if is_in_matrix else None
    target = _target(target, matrix)
    base, package, points = _range(args, target, matrix)
    assert target.file
    if (args.python or args.image) and not isinstance(points[0].source, GitRef):
        raise UsageError("--python and --image install no release: give commits, as git+URL@REF")
    needs = None if matrix else declared(target.file, given(args).get("with", ()), package)
    pythons = allowed(str(needs.python)) if needs else [base.python]
    asked = given(args).get("python")
    python = asked[-1] if asked else base.python if target.suite else best_python(points, pythons)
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
    unlocked = matrix and replace(matrix, locked=False)
    runner = choose_runner(
        args.runner, unlocked, python=args.python, image=args.image, overlays=True
    )
    with closing(runner):
        any_python = bool(base.packages or not base.suites) and not asked
        # The release that the file's header names is the one on which its author saw something.
        seen = [at for at, point in enumerate(points) if needs and point.name == needs.pinned]
        bisection = Bisection(
            base, package, points, runner, job, any_python=any_python, suspects=seen
        )
        found = bisection.run(every=args.all, open_start=not args.start)
    summary = Answer(package, points, found, bisection.tries, open_start=not args.start)
    failures = [t for t in bisection.tries if t.outcome.verdict == "error" and t.outcome.log]
    if failures and not (summary.turns or lacks_package(failures[0].outcome)):
        console.show_log(f"the log of {failures[0].point.label} ends:", failures[0].outcome.log)
    message = printable("\n".join(summary.lines()))
    if args.json:
        console.say(message)
        console.answer_json(summary.document(bisection.scenario))
    else:
        console.answer(message)
    if bisection.scenario and (summary.turns or any(found.leaks.answers.values())):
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
    keys = given(args)
    if matrix:
        terms = [f"icd={row.name}" for row in rows] or [f"library={package}"]
        cell = _cell_of(matrix, args.only, terms, target)
        is_package = cell.packages and (cell.axes.version or not target.suite)
        has_commits = target.suite and "git+" in f"{args.start}{args.end}"
        if not (rows or is_package or has_commits):
            raise UsageError(
                f"the library {package} installs no package, so it has no versions"
                + ": give commits, as --from git+.@REF --to HEAD" * bool(target.suite)
            )
        if is_package and not rows:
            own = cell.packages[0]
            package, from_conda = own.name, isinstance(own.source, Release) and own.source.conda
        cell = _changed(cell, keys, known)
    else:
        keys = {"icds": [row.name for row in rows[:1]], **keys} if rows else keys
        [cell, *others] = matrix_of(target.file, None if rows else args.library, keys).cells
        if others:
            raise UsageError("bisect takes one --icd and one --python-version")
    ends = (args.start, args.end)
    if not rows:
        name = values.project_of(package)
        return cell, package, points_between(name, ends, from_conda=from_conda, indexes=cell.index)
    if cell.icd.name not in [row.name for row in rows]:
        raise UsageError(
            f"the ICD {cell.icd.name} is not {rows[0].product}: pass --icd {rows[0].name}"
        )
    return cell, package, icd_points(cell.icd, ends)


def _changed(cell: Cell, keys: Mapping[str, Any], known: Mapping[str, Icd]) -> Cell:
    """A matrix's cell, with what the options add."""
    variables = keys.get("env", {}).items()
    return replace(
        cell,
        icd=icds.parse_icd(keys["icds"][-1], known) if "icds" in keys else cell.icd,
        gpu=cell.gpu or "gpu" in keys,
        pip=(*cell.pip, *map(values.requirement, keys.get("with", ()))),
        conda=(*cell.conda, *map(values.conda_spec, keys.get("conda-with", ()))),
        env={**cell.env, **{name: secret.in_variable(name, value) for name, value in variables}},
    )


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
