"""`leakmatrix explain`: say what grows and who holds it, and write a bug report."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from leakmatrix import console
from leakmatrix.commands._options import MATRIX, matching
from leakmatrix.commands._script import add_script_arguments, given, matrix_of
from leakmatrix.commands._target import Target
from leakmatrix.commands.check import interpreter
from leakmatrix.errors import BuildError, ExitCode, LeakmatrixError, UsageError
from leakmatrix.explain import causes, other_cells, peak, verdicts
from leakmatrix.explain.explanation import explain
from leakmatrix.explain.other_cells import Measured
from leakmatrix.explain.shown import shown, shown_name
from leakmatrix.explain.write_up import check_folder, default_folder, write_up
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import load
from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.names import selects
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count
from leakmatrix.reports.outcome import describe
from leakmatrix.results.status import exit_code
from leakmatrix.runners.choice import add_locked_argument, add_runner_arguments, choose_runner
from leakmatrix.runners.machine import why_not
from leakmatrix.runners.probing import Judged, Place, Status, gather, in_environment
from leakmatrix.text import listed

if TYPE_CHECKING:
    from leakmatrix.runners.base import Runner

MOST_PEAKS = 3  # of scenarios that do not leak; each takes another run


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A place where the leak may show."""

    place: Place
    target: Target
    cell: Cell | None = None
    runner: "Runner | None" = None
    others: Sequence[Cell] = ()  # all that have the file and can be built here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        metavar="FILE|FILE::TEST|NAME",
        help="a script, a notebook, a scenario file, a test, or the name of one",
    )
    add("--scenario", metavar="NAME", help="one of the file's (default: all that leak)")
    add("-f", "--file", type=Path, help=f"the matrix (default: {MATRIX}, if it has the target)")
    add("--only", action="append", default=[], metavar="AXIS=VALUE", help="chooses the cell")
    add("--results", type=Path, metavar="DIR", help="earlier runs (default: the matrix's reports)")
    add(
        "--other-cells",
        type=int,
        default=4,
        metavar="N",
        help="how many may be judged in search of the nearest clean one (default: %(default)s)",
    )
    add_script_arguments(parser)
    add_runner_arguments(parser)
    add("--overlay", action="store_true", help="build the sources on top of those, as compare does")
    add_locked_argument(parser)
    add("--fresh", action="store_true", help="judge again what `compare` has confirmed")
    add("--out", type=Path, metavar="DIR", help="default: reports/explain/SCENARIO")


def run(args: argparse.Namespace) -> ExitCode:
    if args.other_cells < 0:
        raise UsageError(f"--other-cells must be 0 or more, not {args.other_cells}")
    if args.out:
        check_folder(args.out)
    measured: Measured = {}
    outcomes: list[Outcome] = []
    peaks: list[tuple[Outcome, Suspect, Job, Judged]] = []
    with ExitStack() as stack:
        status = stack.enter_context(stack.enter_context(console.Progress(1)).task("explain"))
        for suspect in _suspects(args, measured, stack, status):
            only = Filter.parse(args.only).scenarios
            job = replace(suspect.target.job(suspect.place.job), only=only)
            judged = _judge(suspect.place, job) if args.fresh else _verdicts(suspect, job)
            own = [outcome for outcome in judged.outcomes if outcome.control_of is None]
            outcomes += own
            leaks = [outcome for outcome in own if outcome.verdict == "leak"]
            where = f"{suspect.cell.axes.id}: " if suspect.cell else ""
            for outcome in own:
                if not leaks or outcome.verdict not in ("leak", "clean"):
                    console.say(where + describe(shown(outcome), None))
            if leaks:
                text = "\n\n\n".join(_explain_all(args, suspect, job, judged, leaks, measured))
                stack.close()
                console.answer(text)
                return ExitCode.LEAK
            if suspect.cell:
                other_cells.add(measured, suspect.cell.axes, own)
            peaks += [(each, suspect, job, judged) for each in own if each.peaks]
        peaks.sort(key=lambda each: peak.weight(each[0]), reverse=True)
        texts = [_at_peak(*each) for each in peaks[:MOST_PEAKS]]
    for text in texts:
        console.answer(f"{text}\n")
    if peaks[MOST_PEAKS:]:
        console.answer(f"These are the {MOST_PEAKS} that need most. Name another to see its peak.")
    if (code := exit_code(outcomes)) == ExitCode.OK:
        console.answer("No leak showed.")
    else:
        console.answer(
            "Could not tell whether it leaks, so no leak was explained. explain shows none of a "
            f"program's own words: `leakmatrix {'run' if measured else 'check'}` gives the whole "
            "reason, and what it printed."
        )
    return code


def _at_peak(outcome: Outcome, suspect: Suspect, job: Job, judged: Judged) -> str:
    where = f" in {suspect.cell.axes.id}" if suspect.cell else ""
    lists = peak.at_peak(suspect.place, job, judged, outcome)
    return f"The peak of {shown_name(outcome.scenario)}{where}\n\n{lists}"


def _in_cell(cell: Cell, runner: "Runner", status: Status) -> Place:
    from leakmatrix.runners.base import in_cell  # slow to import, and only a matrix needs it

    return in_cell(cell, runner, status)


def _judge(place: Place, job: Job) -> Judged:
    return gather(place.records(job), lambda text: place.status(shown_name(text)))


def _verdicts(suspect: Suspect, job: Job) -> Judged:
    """Judge only what `compare` has not: the other scenarios, and the controls."""
    target = suspect.target
    kept = suspect.cell and target.file and verdicts.recall(suspect.place, Path(job.files[0]))
    leaks = [
        leak
        for leak in (kept.outcomes if kept else ())
        if target.covers(leak) and any(selects(each, leak.scenario) for each in job.only or "*")
    ]
    if not (kept and leaks):
        return _judge(suspect.place, job)
    names = tuple(leak.scenario for leak in leaks)
    console.say(f"taking the verdict on {listed([*map(shown_name, names)])} from `compare`")
    is_test = job.files[0] in (*job.tests, *job.suites)  # which has no controls
    is_all = is_test and target.narrowed(names[0]) == target
    rest = () if is_all else _judge(suspect.place, replace(job, judged=names)).outcomes
    return replace(kept, outcomes=(*leaks, *rest))


def _suspects(
    args: argparse.Namespace, measured: Measured, stack: ExitStack, status: Status
) -> Iterator[Suspect]:
    """Where to look for the leak, the likeliest place first. Fills `measured` from earlier runs."""
    target = Target.parse(args.target, args.scenario)
    needs_matrix = args.file or args.only or args.image or args.results or args.overlay
    keys = given(args)
    needs_matrix = needs_matrix or not target.file or args.library or keys.keys() - {"with"}
    is_row = target.is_test and target.file and not target.file.is_file()
    if target.file and not (is_row and (args.file or MATRIX).exists()):
        target = target.existing()
        if not needs_matrix and (args.python or keys or not _is_in_matrix(target)):
            if args.runner == "docker":
                raise UsageError("--runner docker needs a cell to build: name a matrix with -f")
            assert target.file
            python = interpreter(target.file, args.python, keys.get("with", []))
            yield Suspect(place=in_environment(python, status), target=target)
            return

    if not (args.library or keys):
        matrix = load(args.file or MATRIX)
    elif target.file and not (args.file or target.is_test):
        matrix = matrix_of(target.file, args.library, keys)
    else:
        raise UsageError("these options are for a script or a scenario file that has no matrix")
    if args.results and not args.results.is_dir():
        raise UsageError(f"--results {args.results} is not a folder")
    measured.update(other_cells.measured_in(args.results or matrix.path.parent / "reports"))
    chosen = matching(matrix.cells, args.only, "--only")
    if not (found := [(cell, each) for cell in chosen for each in target.in_cell(cell)]):
        raise UsageError(f"none of these cells has the scenario or test {shown_name(args.target)}")
    if not (here := [(cell, each) for cell, each in found if args.image or not why_not(cell)]):
        raise LeakmatrixError(f"{found[0][0].axes.id} {why_not(found[0][0])}")

    def promise(pair: tuple[Cell, Target]) -> int:
        earlier = measured.get(pair[0].axes, {}).values()
        found = {outcome.verdict for outcome in earlier if pair[1].covers(outcome)}
        return 0 if "leak" in found else 2 if found else 1

    runner = choose_runner(
        args.runner,
        matrix,
        python=args.python,
        image=args.image,
        locked=args.locked,
        overlays=args.overlay,
    )
    stack.enter_context(closing(runner))
    for cell, each in sorted(here, key=promise):
        status(f"trying {cell.axes.id}")
        try:
            place = _in_cell(each.cell(cell), runner, status)
        except BuildError as error:
            console.show_log(f"the log of {cell.axes.id} ends:", error.log)
            raise
        built = not (args.python or args.image)  # else every cell is the same environment
        others = [c for c in matrix.cells if built and each.in_cell(c) and not why_not(c)]
        yield Suspect(place=place, target=each, cell=cell, runner=runner, others=others)


def _is_in_matrix(target: Target) -> bool:
    if not MATRIX.exists():
        return False
    if not (found := any(map(target.in_cell, load(MATRIX).cells))):
        console.say(f"no cell of {MATRIX} has this file, so it runs as under `check`")
    return found


def _explain_all(
    args: argparse.Namespace,
    suspect: Suspect,
    job: Job,
    judged: Judged,
    leaks: Sequence[Outcome],
    measured: Measured,
) -> Iterator[str]:
    """What the terminal should show of each cause."""
    is_built = bool(suspect.others)
    groups = causes.group(explain(suspect.place, job, judged, leak, is_built) for leak in leaks)
    if len(leaks) > 1:
        yield f"{len(leaks):,} leaks, with {count(len(groups), 'cause')}."
    folders: list[Path] = []
    for group in groups:
        out = default_folder(group[0].outcome.scenario)
        if args.out:
            out = args.out / out.name if folders else args.out
        folders.append(out.with_name(f"{out.name}-{len(folders)}") if out in folders else out)
        check_folder(folders[-1])
    for group, out in zip(groups, folders, strict=True):
        wanted = suspect.cell and not group[0].deferred
        nearest = _nearest(suspect, group[0].outcome, measured, args.other_cells) if wanted else ""
        yield write_up(suspect.place, suspect.cell, group, nearest, out, is_test=bool(job.tests))
        if peak.steps_need_much(group[0].outcome):
            yield _at_peak(group[0].outcome, suspect, job, judged)


def _nearest(suspect: Suspect, leak: Outcome, measured: Measured, most: int) -> str:
    status, target = suspect.place.status, suspect.target.narrowed(leak.scenario)

    def judge(cell: Cell) -> Sequence[Outcome]:
        assert suspect.runner
        status(f"trying {cell.axes.id}, in case it is clean")
        try:
            place = _in_cell(target.cell(cell), suspect.runner, status)
            job = replace(target.job(place.job), controls=False, known=(("*", {}),))
            return _judge(place, job).outcomes
        except LeakmatrixError as error:
            console.warn(f"{cell.axes.id} gave no verdict: {error}")
            return ()

    assert suspect.cell
    return other_cells.nearest_clean(suspect.cell.axes, leak, suspect.others, measured, judge, most)
