"""Read, merge, print and write: the last step of `run` and `compare`, and all of `report`."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.matrix.loader import Matrix
from leakmatrix.model.axes import Axes
from leakmatrix.reports import badge, junit, markdown, page, table_json, terminal
from leakmatrix.reports.report import Report
from leakmatrix.results import history as histories
from leakmatrix.results import inputs, known, ownership
from leakmatrix.results.merge import merge
from leakmatrix.results.ownership import HISTORY, JUNIT, PAGE, check_folder
from leakmatrix.results.plan import PlannedRun


@contextmanager
def _without_collector() -> Iterator[None]:
    """A large table is millions of objects with no cycle, which it would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the next allocation would set off that walk
        gc.enable()
        gc.unfreeze()


@_without_collector()
def publish(
    paths: Sequence[Path],
    out: Path | None,
    *,
    required: Sequence[Axes] = (),
    plan: PlannedRun | None = None,
    history: Path | None = None,
    matrices: Sequence[Matrix] = (),
    search: bool = False,
    more: Sequence[known.Found] = (),
    show: bool = True,
) -> ExitCode:
    """Merge the results in `paths` and `more`, print the answer, and write the report under `out`.

    Each `required` cell must have a fresh measurement. `history` is the last run's history.json,
    by default `out`'s. Which leaks are known is decided by `matrices` and, with `search`, by those
    that the results name.
    """
    if out:
        check_folder(out)
    past = histories.load(history) if history and history.exists() else _history_in(out)
    read, problems = inputs.read(paths, out and out / JUNIT)
    found = [*((result, folder if search else None) for result, folder in read), *more]
    results, judges = known.judge(found, matrices)
    if plan:
        results, required = plan.applied_to(results), [*required, *plan.required]
    distinct = list({each.path: each for each in (*matrices, *judges)}.values())
    table = merge(results, required, problems, known.libraries_in_order(distinct))
    table = replace(
        table,
        unused=tuple(line for each in distinct for line in known.unused_entries(each, table)),
        sections={name: title for each in distinct[::-1] for name, title in each.sections.items()},
    )
    report = Report.of(table, histories.advance(past or histories.EMPTY, table))
    if out:
        files = {
            "table.json": table_json.render(table),
            JUNIT: junit.table_xml(table, report.hints),
            PAGE: page.render(report).encode(),
            "summary.md": markdown.render(report).encode(),
            "badge.svg": badge.render(table).encode(),
        }
        files |= {HISTORY: histories.HISTORY.encode(report.history)} if past else {}
        ownership.write({out / name: data for name, data in files.items()})
    if show:
        terminal.show(report, page=out and out / PAGE)
    return table.exit_code


def _history_in(out: Path | None) -> histories.History | None:
    """A damaged history that nobody asked for is left as it is, and does not cost the report."""
    try:
        return histories.load(out / HISTORY) if out else None
    except UsageError as error:
        console.warn(f"{error}; remove it to start a new history")
        return None
