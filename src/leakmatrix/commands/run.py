"""`leakmatrix run`: build every cell, run its scenarios and merge the results."""

import argparse
import os
import shlex
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.commands._options import MATRIX, add_matrix_arguments, select
from leakmatrix.commands._output import Output, open_output
from leakmatrix.commands._publish import publish
from leakmatrix.commands._running import (
    add_run_arguments,
    commit_of_project,
    environment_options,
    is_quick,
    is_tier,
    left_out,
    narrowing,
    required,
)
from leakmatrix.commands._script import add_script_arguments, given, matrix_of, options_for
from leakmatrix.errors import ExitCode, Unavailable, UsageError
from leakmatrix.folders import is_hidden, walk
from leakmatrix.git import project_name
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix
from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.axes import Axes
from leakmatrix.model.names import selects
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count
from leakmatrix.results import known, store
from leakmatrix.results.merge import not_run
from leakmatrix.results.status import MEASURED
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.runners.base import Runner
from leakmatrix.runners.choice import add_locked_argument, add_runner_arguments, choose_runner
from leakmatrix.runners.gpus import local_gpus
from leakmatrix.runners.machine import needs_gpu
from leakmatrix.runners.measure import NONE_SELECTED, Options, measure
from leakmatrix.runners.pool import side_by_side
from leakmatrix.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "script",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a script, a notebook or a scenario file, to run with no matrix",
    )
    add_matrix_arguments(parser)
    add_script_arguments(parser)
    add_runner_arguments(parser)
    add_locked_argument(parser)
    add_run_arguments(parser)
    parser.add_argument(
        "--record", action="store_true", help="mark the results as recorded, to be kept and shown"
    )
    parser.add_argument("--fresh", action="store_true", help="do not resume a stopped run")


def run(args: argparse.Namespace) -> ExitCode:
    matrix, cells = select(args, matrix=_of_script(args))
    needed = required(args, matrix, cells)
    out = args.out or matrix.path.parent / "reports" / "latest"
    recorded = _recorded(args, matrix, cells)
    known.judge(recorded, [matrix])  # if their matrix is broken, fail before the work
    with open_output(out, shlex.join(narrowing(cells[0]))) as output:
        try:
            runner = choose_runner(
                args.runner, matrix, python=args.python, image=args.image, locked=args.locked
            )
        except Unavailable:
            output.begin(cells, fresh=args.fresh)  # or the last run's results would pass for ours
            raise
        with closing(runner):
            output.begin(cells, fresh=args.fresh)
            outcomes = _measure_all(args, matrix, cells, runner, output)
            # A cell with none of the selected scenarios is left out, unless no cell has any.
            shown = [cell for cell in cells if outcomes[cell.axes.id] != (NONE_SELECTED,)] or cells
            measured = [cell for cell in cells if _is_measured(outcomes[cell.axes.id])]
            excused = outcomes.keys() - {cell.axes.id for cell in shown}
            if args.record:  # in a merge a recorded result satisfies nothing, but these are fresh
                excused |= {cell.axes.id for cell in measured}
            lacking = _unmatched(args, measured, outcomes)
            if is_tier(args) and not (args.shard or args.machine):
                console.answer(_about_tier(args.tier, len(cells), left_out(args, matrix, cells)))
            code = publish(
                [output.path(cell) for cell in shown],
                out,
                required=[cell.axes for cell in needed if cell.axes.id not in excused],
                matrices=[matrix],
                more=[*lacking, *(() if any(map(needs_gpu, measured)) else recorded)],
            )
            if fault := runner.fault():
                console.warn(f"{fault}: once it is back, run again to resume")
            else:
                output.finish(cells)
            return code


def _of_script(args: argparse.Namespace) -> Matrix | None:
    if not args.script:
        if args.library or given(args):
            raise UsageError("these options need a FILE before them; in a matrix they are keys")
        return None
    if args.script.suffix in (".yaml", ".yml") or args.file != MATRIX or args.locked:
        raise UsageError("run takes either a FILE to judge, or a matrix with -f")
    if not args.script.is_file():
        raise UsageError(f"{args.script} is not a file")
    return matrix_of(args.script, args.library, given(args))


def _measure_all(
    args: argparse.Namespace, matrix: Matrix, cells: Sequence[Cell], runner: Runner, output: Output
) -> dict[str, tuple[Outcome, ...]]:
    """Measure and store each cell. Gives the outcomes by the cell's id."""
    outcomes: dict[str, tuple[Outcome, ...]] = {}
    base = matrix.path.absolute().parent
    commit = commit_of_project(base)
    jobs, idle = args.jobs or runner.capacity().jobs(cells), threading.Semaphore(0)
    console.say(f"{count(len(cells), 'cell')}, {count(jobs, 'scenario')} at a time")
    options = ["--runner", runner.name, *environment_options(args.python, args.image, base)]
    options += ["--quick"] * is_quick(args) + ["--locked"] * args.locked

    def command(cell: Axes) -> list[str]:
        if args.script:
            own = options_for(cell, args.library, given(args))
            return [os.path.relpath(args.script), *own, *options]
        return ["-f", matrix.path.name, *options, "--only", f"cell={cell.id}"]

    def save(result: CellResult) -> None:
        result = replace(
            result,
            known=known.match(matrix.known_leaks, result.cell, result.outcomes),
            commit=commit,
            matrix=matrix.path.name,
            project=project_name(base),
            recorded=args.record,
            command=shlex.join(["leakmatrix", "run", *command(result.cell)]),
        )
        output.save(result)

    def work(cell: Cell) -> None:
        started = time.monotonic()
        leaks = tuple(
            (pattern, dict(leak.up_to))
            for leak in matrix.known_leaks
            if leak.cells.matches(cell.axes)
            for pattern in leak.scenarios
        )
        with progress.task(cell.axes.id) as status:
            result = measure(
                cell,
                runner,
                base=base,
                status=status,
                options=Options(quick=is_quick(args), known=leaks),
                resume=output.resume(cell, save),
                idle=idle,
            )
        save(result)
        # Curves and logs are dropped, since a matrix may have thousands of cells.
        outcomes[cell.axes.id] = tuple(replace(o, curves=(), log="") for o in result.outcomes)
        progress.done(cell.axes.id, _summary(result, time.monotonic() - started))

    with console.Progress(len(cells)) as progress:
        # A card is the scarce thing, so its cells go first.
        side_by_side(work, sorted(cells, key=needs_gpu, reverse=True), jobs, idle)
    return outcomes


def _is_measured(outcomes: Sequence[Outcome]) -> bool:
    return any(outcome.verdict in MEASURED for outcome in outcomes)


def _unmatched(
    args: argparse.Namespace, measured: Sequence[Cell], outcomes: Mapping[str, Sequence[Outcome]]
) -> list[known.Found]:
    """Stands for what `--only scenario=` asked for, and a run that measured something lacks."""
    if not measured or args.shard or args.machine:  # another job may have it
        return []
    names = {outcome.scenario for found in outcomes.values() for outcome in found}
    patterns = [repr(p) for p in measured[0].only if not any(selects(p, name) for name in names)]
    why = f"no scenario that ran is named {listed(patterns)}"
    return [(not_run(measured[0].axes, why, "required"), None)] if patterns else []


def _recorded(args: argparse.Namespace, matrix: Matrix, cells: Sequence[Cell]) -> list[known.Found]:
    """The project's recorded GPU results, for a machine with no GPU and a report that is whole."""
    partial = args.script or args.shard or args.machine or narrowing(cells[0])
    if args.record or partial or local_gpus():
        return []
    wanted, found, folder = Filter.parse(args.only), [], matrix.path.parent / known.RECORDED
    for path in walk(folder, is_hidden, strict=False):
        try:
            found += [store.load(path)] if path.name.endswith(store.SUFFIX) else []
        except UsageError as error:
            console.warn(str(error))
    on_card = (r for r in found if r.recorded and r.card and wanted.matches(r.cell))
    return [(replace(result, use="shown"), folder) for result in on_card]


def _about_tier(tier: str, taken: int, others: list[str]) -> str:
    left = f", and left out {len(others):,}" if others else ""
    ran = f"--tier {tier} was a quick run of {count(taken, 'cell')}{left}."
    return f"{ran} --tier all gives every cell a full run."


def _summary(result: CellResult, seconds: float) -> str:
    counts = Counter(
        outcome.verdict
        for outcome in result.outcomes
        if outcome.control_of is None and outcome.scenario != WHOLE_CELL
    )
    parts = [f"{number} {verdict}" for verdict, number in counts.items()]
    parts += [f"{o.verdict}: {o.reason}" for o in result.outcomes if o.scenario == WHOLE_CELL]
    return ", ".join(parts) + (f" ({seconds:.0f} s)" if counts else "")
