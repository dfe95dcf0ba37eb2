"""`leakmatrix compare`: the working tree against a git ref, in every cell."""

import argparse
import shlex
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.commands._options import add_matrix_arguments, select
from leakmatrix.commands._output import open_output
from leakmatrix.commands._publish import publish
from leakmatrix.commands._running import (
    add_run_arguments,
    commit_of_project,
    environment_options,
    is_quick,
    narrowing,
    required,
)
from leakmatrix.compare import comment, repository
from leakmatrix.compare.base import BaseCommit, Ground, Measure
from leakmatrix.compare.causes import with_causes
from leakmatrix.compare.cells import compared, refuse_prebuilt
from leakmatrix.compare.comparison import ComparedCell, Gate
from leakmatrix.compare.sources import changed_sources
from leakmatrix.compare.summary import LOOKS, Summary
from leakmatrix.environments import lockfile
from leakmatrix.errors import ExitCode
from leakmatrix.git import project_name
from leakmatrix.matrix.cells import Cell
from leakmatrix.model.units import count
from leakmatrix.results import ownership
from leakmatrix.results.ownership import PAGE
from leakmatrix.results.store import CellResult
from leakmatrix.runners.base import Runner
from leakmatrix.runners.choice import add_locked_argument, add_runner_arguments, choose_runner
from leakmatrix.runners.existing import Existing
from leakmatrix.runners.machine import needs_gpu
from leakmatrix.runners.measure import NONE_SELECTED, Options, measure
from leakmatrix.runners.pool import side_by_side
from leakmatrix.runners.probing import Status

OUT = "reports/compare"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "base", metavar="BASE", help="a branch, tag or commit; fetched from origin if need be"
    )
    add_matrix_arguments(parser)
    add_runner_arguments(parser, overlays=True)
    add_run_arguments(parser, out=OUT)
    add_locked_argument(parser)
    parser.add_argument("--fresh", action="store_true", help="do not use the base's kept results")


def run(args: argparse.Namespace) -> ExitCode:
    matrix, cells = select(args, lambda matrix: compared(matrix, repository.top_of(matrix.path)))
    top = repository.top_of(matrix.path)
    refuse_prebuilt(cells, top)
    needed = required(args, replace(matrix, cells=compared(matrix, top)), cells)
    commit = repository.commit_of(top, args.base)
    out = args.out or matrix.path.parent / OUT
    ownership.check([out / comment.FILE])
    with open_output(out, shlex.join(narrowing(cells[0]))) as output:
        output.begin(cells, fresh=True)
        ownership.remove([out / comment.FILE])
        base = BaseCommit.check_out(top, commit, matrix, cells)
        done = _compare_all(args, base, cells)
        measured_at = commit_of_project(matrix.path.parent)
        for each in done:
            command = ["leakmatrix", "compare", commit, "-f", matrix.path.name]
            command += ["--runner", args.runner, "--only", f"cell={each.cell.axes.id}"]
            command += environment_options(args.python, args.image, matrix.path.parent)
            command += ["--locked"] * args.locked
            result = replace(each.result, commit=measured_at, matrix=matrix.path.name)
            project = project_name(matrix.path.parent)
            output.save(replace(result, project=project, command=shlex.join(command)))
        # A cell with none of the selected scenarios is left out, unless no cell has any.
        shown = [each for each in done if each.result.outcomes != (NONE_SELECTED,)] or done
        empty = {each.cell.axes for each in done} - {each.cell.axes for each in shown}
        paths = [output.path(each.cell) for each in shown]
        wanted = [cell.axes for cell in needed if cell.axes not in empty]
        code = publish(paths, out, required=wanted, show=console.verbose)
        summary = Summary(
            base=base,
            ref=args.base,
            cells=shown,
            code=code,
            runner=args.runner,
            environment=environment_options(args.python, args.image, Path.cwd()),
            locked=args.locked,
        )
        ownership.write({out / comment.FILE: comment.render(summary).encode()})
        _show_first_failure(shown)
        console.answer("\n".join(["", *summary.lines(out / PAGE)]))
        output.finish(cells)
    return code


def _show_first_failure(cells: Sequence[ComparedCell]) -> None:
    """The page has the log of every failure on the branch, and none of the base's."""
    failures = [("branch", c, o) for c in cells for o in c.result.outcomes if o.verdict == "error"]
    failures += [("base", cell, cell.base_fault) for cell in cells if cell.base_fault]
    for side, cell, outcome in [each for each in failures if each[2].log][:1]:
        title = f"the log of {outcome.scenario} on the {side} in {cell.cell.axes.id} ends:"
        console.show_log(title, outcome.log)


def _compare_all(
    args: argparse.Namespace, base: BaseCommit, cells: Sequence[Cell]
) -> list[ComparedCell]:
    done: dict[str, ComparedCell] = {}
    idle, changed = threading.Semaphore(0), changed_sources(base.own, base.commit)

    def side(name: str, files: Path, runner: Runner, status: Status) -> Measure:
        def measure_it(cell: Cell, folder: Path, options: Options) -> CellResult:
            def say(text: str) -> None:
                status(f"{name}: {text}")

            if ground:
                options = replace(options, checkout=f"{runner.root}{files}", changed=changed)
            return measure(cell, runner, base=folder, status=say, options=options, idle=idle)

        return measure_it

    def work(cell: Cell) -> None:
        with progress.task(cell.axes.id) as status:
            on_branch = side("branch", base.own.top, ours, status)
            on_base = side("base", base.own.folder.parent, theirs, status)
            found = gate.compare(cell, on_branch, on_base)
            done[cell.axes.id] = with_causes(found, base, ours, status)
        counts = Counter(LOOKS[row.difference.kind] for row in found.rows.values())
        progress.done(cell.axes.id, ", ".join(f"{look}: {n}" for look, n in counts.items()))

    with ExitStack() as stack:
        given = {"python": args.python, "image": args.image}
        ours = theirs = choose_runner(
            args.runner, base.branch, **given, locked=args.locked, overlays=True
        )
        stack.callback(ours.close)
        ground = ours.builder.state if isinstance(ours.builder, Existing) else None
        if base.matrix and base.has_other_pins() and not ground:
            locked = args.locked and lockfile.path_for(base.matrix).exists()
            theirs = choose_runner(ours.name, base.matrix, locked=locked)
            stack.callback(theirs.close)
        gate = Gate(
            base=base, ground=Ground(ours.name, ground), quick=is_quick(args), fresh=args.fresh
        )
        jobs = args.jobs or ours.capacity().jobs(cells)
        console.say(f"{count(len(cells), 'cell')}, {count(jobs, 'scenario')} at a time")
        progress = stack.enter_context(console.Progress(len(cells)))
        side_by_side(work, sorted(cells, key=needs_gpu, reverse=True), jobs, idle)
    return [done[cell.axes.id] for cell in cells]
