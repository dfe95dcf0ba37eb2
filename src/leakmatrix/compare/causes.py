"""Finds where each confirmed leak is made. The verdicts stand, whatever happens here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from leakmatrix import console, secret
from leakmatrix.compare.base import BaseCommit
from leakmatrix.compare.changes import Changes
from leakmatrix.compare.comparison import ComparedCell
from leakmatrix.compare.difference import RED
from leakmatrix.explain import verdicts
from leakmatrix.explain.causes import origins
from leakmatrix.explain.explanation import Explanation, explain
from leakmatrix.explain.shown import shown_name
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.runners.base import Runner, in_cell
from leakmatrix.runners.probing import Judged, Status
from leakmatrix.text import one_line

MOST = 8  # leaks of one cell: a new file may bring dozens, and each costs a process


def with_causes(
    compared: ComparedCell, base: BaseCommit, runner: Runner, status: Status
) -> ComparedCell:
    """Gives the new and worse leaks a stack and a holder, and keeps all verdicts for `explain`."""
    result, rows, folder = compared.result, dict(compared.rows), base.branch.path.parent
    leaks = [each for each in result.outcomes if each.verdict == "leak" and not each.quick]
    red = [
        name for name, row in rows.items() if row.difference.kind in RED and row.outcome.findings
    ]
    if not (leaks or red):
        return compared
    judged, changes = Judged(identity=result.identity or Identity(), outcomes=()), Changes(base.own)
    with _trying(compared.cell.axes.id, runner):
        place = in_cell(compared.cell, runner, status)
        verdicts.keep(place, result, () if base.is_branch_edited() else leaks, folder)
        for name in red[:MOST]:
            with _trying(shown_name(name), runner):
                leak = rows[name].outcome
                file = os.path.normpath(folder / leak.file)
                job = replace(place.job, files=(file,))
                found = explain(place, job, judged, replace(leak, file=file), is_built=False)
                rows[name] = replace(rows[name], outcome=_caused(leak, found, changes))
    outcomes = (
        replace(each, findings=rows[each.scenario].outcome.findings) for each in result.outcomes
    )
    return replace(compared, rows=rows, result=replace(result, outcomes=tuple(outcomes)))


@contextmanager
def _trying(name: str, runner: Runner) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        runner.watchdog.check()
        console.warn(f"no stack was found for {name}: {error}")


def _caused(leak: Outcome, explanation: Explanation, changes: Changes) -> Outcome:
    """Beside a larger, older leak, the site that the change has touched tells the cause."""
    first, *rest = leak.findings
    found = [*filter(None, [first.stack, *origins(explanation)])] or [()]  # a watcher has its own
    stacks = [tuple(one_line(secret.mask(changes.named(f)), 200) for f in each) for each in found]
    stack = max(stacks, key=lambda frames: any(map(changes.mark, frames)))
    holders = (site.holder for site in explanation.sites if site.holder and stack == stacks[0])
    holder = first.holder or secret.mask(next(holders, "")) or None
    return replace(leak, findings=(replace(first, stack=stack, holder=holder), *rest))
