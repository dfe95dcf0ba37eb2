"""Read, merge, print and write: the last step of `run`, and all of `report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from leakmatrix import console
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.matrix.loader import Matrix
from leakmatrix.model.axes import Axes
from leakmatrix.reports import badge, junit, markdown, page, terminal
from leakmatrix.reports.report import Report
from leakmatrix.reports.table_json import table_document
from leakmatrix.results import history as histories
from leakmatrix.results import inputs, matrices
from leakmatrix.results.merge import disowned, merge, not_run, only_leaks
from leakmatrix.results.store import CellResult
from leakmatrix.results.table import Run
from leakmatrix.stored import write_whole


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the jobs of a CI run were to measure. Recorded results only stand beside it."""

    required: Sequence[Axes]
    excused: Mapping[Axes, str]  # cells that no job was to run, and why
    pipeline: str | None = None


def publish(
    paths: Sequence[Path],
    out: Path | None,
    *,
    required: Sequence[Axes] = (),
    plan: Plan | None = None,
    history: Path | None = None,
    matrix: Matrix | Sequence[Matrix] = (),
    search: bool = False,
    beside: Sequence[CellResult] = (),
    lacking: Sequence[tuple[Axes, str]] = (),
    commands: bool = True,
) -> ExitCode:
    """Merge result files and JUnit XML, print the table, and write the report under `out`.

    Each `required` cell must have a fresh measurement. `history` is the last run's history.json,
    by default `out`'s. Which leaks are known is decided by `matrix` and, with `search`, by the
    matrices near the results. Results `beside` are only shown, each by its own matrix, and the
    cells in `lacking` are missing for the reason given. A caller that prints its own `commands`
    for leaks turns them off.
    """
    if out and out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file, and --out takes a folder")
    past = histories.load(history) if history else _history_in(out)
    read, problems = inputs.read_with_folders(paths, out / "junit.xml" if out else None)
    named = [matrix] if isinstance(matrix, Matrix) else list(matrix)
    places = {run: folder if search else None for run, folder in read.items()}
    places |= {not_run(axes, reason, missing=True): None for axes, reason in lacking}
    runs, found = matrices.judge(places, named)
    shown, theirs = matrices.judge_beside(beside, named[0].path.parent if named else None)
    runs, found = [*runs, *shown], [*found, *theirs]
    if plan:
        runs, required = _under(plan, runs), [*required, *plan.required]
    table = merge(runs, required, problems, matrices.libraries_in_order([*named, *found]))
    distinct = {each.path: each for each in (*found, *named)}.values()
    unused = [line for each in distinct for line in matrices.unused_entries(each, table)]
    sections = {name: title for each in distinct for name, title in each.sections.items()}
    table = replace(table, unused=tuple(unused), sections=sections)
    report = Report.of(table, histories.advance(past or histories.EMPTY, table))
    if out:
        write_whole(out / "table.json", msgspec.json.encode(table_document(table)) + b"\n")
        write_whole(out / "junit.xml", junit.table_xml(table))
        write_whole(out / "index.html", page.render(report).encode())
        write_whole(out / "summary.md", markdown.render(report).encode())
        write_whole(out / "badge.svg", badge.render(table).encode())
        if past:
            histories.HISTORY.save(report.history, out / "history.json")
    terminal.show(report, commands=commands)
    return table.exit_code


def _under(plan: Plan, runs: Sequence[Run]) -> list[Run]:
    """Only a result of the plan's own CI run, with no scenario left out, answers for a cell."""
    fresh = [run.result for run in runs if not run.result.recorded]
    whole = {r.cell.id for r in fresh if not r.narrowed and plan.pipeline in (None, r.pipeline)}
    required = {axes.id for axes in plan.required}
    kept = [not_run(axes, reason) for axes, reason in plan.excused.items()]
    for run in runs:
        result = run.result
        if result.recorded:
            kept.append(replace(run, beside=True))
        elif result.cell.id not in required or run.foreign:
            kept.append(run)
        elif result.cell.id in whole:  # another CI run's result may add a leak, and clears none
            own = plan.pipeline in (None, result.pipeline)
            kept += [run] if own else only_leaks(run)
        elif result.narrowed:
            kept.append(disowned(run, f"only a part of it was run: {result.narrowed}"))
        else:
            kept.append(disowned(run, "its result is of another CI run"))
    return kept


def withdraw(out: Path) -> None:
    """Remove the last report, so that a run that is stopped does not seem to have given it."""
    for name in ("table.json", "junit.xml", "index.html", "summary.md", "badge.svg"):
        (out / name).unlink(missing_ok=True)


def _history_in(out: Path | None) -> histories.History | None:
    """A damaged history that nobody asked for is left as it is, and does not cost the report."""
    try:
        return histories.load(out / "history.json") if out else None
    except UsageError as error:
        console.warn(f"{error}; remove it to start a new history")
        return None
