"""`leakmatrix explain`: say what grows and who holds it, and write a bug report."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.commands._options import matching
from leakmatrix.commands._target import Target
from leakmatrix.errors import BuildError, ExitCode, LeakmatrixError, UsageError
from leakmatrix.explain import causes, earlier, other_cells
from leakmatrix.explain.explanation import explain
from leakmatrix.explain.write_up import default_folder, write_up
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import load
from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count
from leakmatrix.reports.outcome import describe
from leakmatrix.results.status import exit_code
from leakmatrix.runners.base import Runner, in_cell
from leakmatrix.runners.choice import add_runner_arguments, choose_runner
from leakmatrix.runners.machine import why_not
from leakmatrix.runners.probing import Judged, Place, Status, gather, in_environment


@dataclass(frozen=True, kw_only=True)
class Suspect:
    place: Place
    target: Target
    cell: Cell | None = None
    runner: Runner | None = None
    others: Sequence[Cell] = ()  # of the matrix, that have the same file and can run here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="FILE|FILE::TEST|NAME", help="a scenario file, a test, or either's name")
    add("--scenario", metavar="NAME", help="one of the file's (default: all that leak)")
    add("-f", "--file", type=Path, help="a matrix; without it FILE runs as under `check`")
    add("--only", action="append", default=[], metavar="AXIS=VALUE", help="chooses the cell")
    add("--results", type=Path, metavar="DIR", help="earlier runs (default: the matrix's reports)")
    add(
        "--other-cells",
        type=int,
        default=4,
        metavar="N",
        help="how many may be judged in search of the nearest clean one (default: %(default)s)",
    )
    add_runner_arguments(parser)
    add("--out", type=Path, metavar="DIR", help="default: reports/explain/SCENARIO")


def run(args: argparse.Namespace) -> ExitCode:
    if args.other_cells < 0:
        raise UsageError(f"--other-cells must be 0 or more, not {args.other_cells}")
    seen: earlier.Seen = {}
    outcomes: list[Outcome] = []
    with ExitStack() as stack:
        status = stack.enter_context(stack.enter_context(console.Progress(1)).task("explain"))
        for suspect in _suspects(args, seen, stack, status):
            only = Filter.parse(args.only).scenarios
            job = replace(suspect.target.job(suspect.place.job), only=only)
            judged = gather(suspect.place.records(job), status)
            own = [outcome for outcome in judged.outcomes if outcome.control_of is None]
            if any(outcome.verdict == "leak" for outcome in own):
                text = "\n\n\n".join(_explain_all(args, suspect, job, judged, seen))
                stack.close()
                console.answer(text)
                return ExitCode.LEAK
            outcomes += own
            where = f"{suspect.cell.axes.id}: " if suspect.cell else ""
            console.say("\n".join(where + describe(outcome, None) for outcome in own))
            if suspect.cell:
                earlier.add(seen, suspect.cell.axes, own)
    console.answer("No leak showed, so there is nothing to explain.")
    return exit_code(outcomes)


def _suspects(
    args: argparse.Namespace, seen: earlier.Seen, stack: ExitStack, status: Status
) -> Iterator[Suspect]:
    """Where to look for the leak, the likeliest place first. Fills `seen` from earlier runs."""
    target = Target.parse(args.target, args.scenario)
    by_row = target.is_test and target.file and not target.file.is_file()
    if target.file and not (by_row and Path(args.file or "matrix.yaml").exists()):
        target = target.existing()
        if not (args.file or args.only or args.image or args.results):
            if args.runner == "docker":
                raise UsageError("--runner docker needs a cell to build: name a matrix with -f")
            yield Suspect(
                place=in_environment(args.python or sys.executable, status), target=target
            )
            return

    matrix = load(args.file or "matrix.yaml")
    if args.results and not args.results.is_dir():
        raise UsageError(f"--results {args.results} is not a folder")
    seen.update(earlier.stored([args.results or matrix.path.parent / "reports"]))
    chosen = matching(matrix.cells, args.only, "--only")
    if not (found := [(cell, each) for cell in chosen for each in target.in_cell(cell)]):
        raise UsageError(f"none of these cells has the scenario or test {args.target}")
    if not (here := [(cell, each) for cell, each in found if args.image or not why_not(cell)]):
        raise LeakmatrixError(f"{found[0][0].axes.id} {why_not(found[0][0])}")

    def promise(pair: tuple[Cell, Target]) -> int:
        verdicts = {
            outcome.verdict
            for outcome in seen.get(pair[0].axes, {}).values()
            if pair[1].covers(outcome)
        }
        return 0 if "leak" in verdicts else 2 if verdicts else 1

    runner = choose_runner(args.runner, matrix, python=args.python, image=args.image)
    stack.enter_context(closing(runner))
    for cell, each in sorted(here, key=promise):
        status(f"trying {cell.axes.id}")
        try:
            place = in_cell(each.cell(cell), runner, status)
        except BuildError as error:
            console.show_log(f"the log of {cell.axes.id} ends:", error.log)
            raise
        built = not (args.python or args.image)  # else every cell is the same environment
        others = [c for c in matrix.cells if built and each.in_cell(c) and not why_not(c)]
        yield Suspect(place=place, target=each, cell=cell, runner=runner, others=others)


def _explain_all(
    args: argparse.Namespace, suspect: Suspect, job: Job, judged: Judged, seen: earlier.Seen
) -> Iterator[str]:
    """What the terminal should show of each cause."""
    leaks = [o for o in judged.outcomes if o.verdict == "leak" and o.control_of is None]
    if args.out and args.out.resolve() == Path(job.files[0]).parent.resolve():
        raise UsageError(
            f"--out {args.out} would overwrite the scenario's neighbours: name another"
        )
    groups = causes.group(explain(suspect.place, job, judged, leak) for leak in leaks)
    if len(leaks) > 1:
        yield f"{len(leaks):,} leaks, with {count(len(groups), 'cause')}."
    folders: list[Path] = []
    for first, *rest in groups:
        out = default_folder(first.outcome.scenario)
        if args.out:
            out = args.out / out.name if folders else args.out
        folders.append(out.with_name(f"{out.name}-{len(folders)}") if out in folders else out)
        wanted = suspect.cell and not first.deferred
        nearest = _nearest(suspect, first.outcome, seen, args.other_cells) if wanted else ""
        same = [each.outcome for each in rest]
        yield write_up(suspect.place, job, suspect.cell, first, same, nearest, folders[-1])


def _nearest(suspect: Suspect, leak: Outcome, seen: earlier.Seen, most: int) -> str:
    status, target = suspect.place.status, suspect.target.narrowed(leak.scenario)

    def judge(cell: Cell) -> Sequence[Outcome]:
        assert suspect.runner
        status(f"trying {cell.axes.id}, in case it is clean")
        try:
            place = in_cell(target.cell(cell), suspect.runner, status)
            job = replace(target.job(place.job), controls=False, known=(("*", {}),))
            return gather(place.records(job), status).outcomes
        except LeakmatrixError as error:
            console.warn(f"{cell.axes.id} gave no verdict: {error}")
            return ()

    assert suspect.cell
    return other_cells.nearest_clean(suspect.cell, leak, suspect.others, seen, judge, most)
