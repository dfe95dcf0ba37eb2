"""One cell on both sides: a first look at everything, then further ones where they are needed."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from leakmatrix.compare.base import BaseCell, BaseCommit, Ground, Measure, first_look, outcome_for
from leakmatrix.compare.cells import refuse_own_copy
from leakmatrix.compare.difference import (
    OLD,
    RED,
    UNDECIDED,
    Difference,
    Relation,
    deciding,
    describe,
    difference,
    evidence,
    next_side,
    ran,
)
from leakmatrix.compare.peaks import next_peak_side, peak_difference
from leakmatrix.matrix.cells import Cell
from leakmatrix.model.records import Outcome
from leakmatrix.results.store import WHOLE_CELL, CellResult, Known
from leakmatrix.runners.measure import Options

# Scenarios that are looked at again together, after a first one alone. Once a leak is confirmed the
# cell is red, and one fault often shows in dozens of tests, each with a full budget on both sides.
AT_A_TIME = 4


@dataclass(frozen=True, kw_only=True)
class ComparedScenario:
    outcome: Outcome  # the branch's; the base's for a scenario that was removed
    difference: Difference
    revealed: bool = False  # an old leak, which a new or changed scenario is the first to show
    peak: Difference | None = None

    @property
    def kinds(self) -> set[Relation]:
        return {each.kind for each in (self.difference, self.peak) if each}


@dataclass(frozen=True, kw_only=True)
class ComparedCell:
    cell: Cell
    result: CellResult  # the branch's, in which a leak that the base has too counts as known
    rows: Mapping[str, ComparedScenario]  # by scenario
    base_fault: Outcome | None = None
    base_measured: bool = False  # as opposed to kept


@dataclass(frozen=True, kw_only=True)
class Gate:
    base: BaseCommit
    ground: Ground
    quick: bool
    fresh: bool

    def compare(self, cell: Cell, on_branch: Measure, on_base: Measure) -> ComparedCell:
        folder = self.base.branch.path.parent
        result = on_branch(cell, folder, first_look(self.quick))
        branch = {outcome.scenario: [outcome] for outcome in result.outcomes}
        if result.identity is None or WHOLE_CELL in branch:
            unmeasured = [Outcome("", "not-run")]
            rows = {
                n: ComparedScenario(outcome=o[0], difference=difference(o, unmeasured))
                for n, o in branch.items()
            }
            return ComparedCell(cell=cell, result=_judged(result, rows), rows=rows)

        if self.ground.existing:
            refuse_own_copy(self.base.branch, self.base.own.top, result.identity.packages)
        base = BaseCell(self.base, cell, result.identity, self.ground, on_base, self.fresh)
        base.look_at_all(self.quick)

        def both(name: str) -> tuple[list[Outcome], list[Outcome]]:
            return branch[name], base.looks(branch[name][0])

        def needs_more(name: str) -> bool:
            peak = peak_difference(*both(name), cell.peak_limit)
            return peak is not None and peak.kind in RED

        def is_red(name: str) -> bool:
            return difference(*both(name)).kind in RED or needs_more(name)

        def try_changed(outcomes: Iterable[Outcome]) -> None:
            known = (o for o in outcomes if o.scenario in branch)
            base.try_changed([o for o in known if o.findings or needs_more(o.scenario)], self.quick)

        def wanted(names: Iterable[str], *sides: str) -> list[str]:
            return [
                name
                for name in names
                if (next_side(*both(name)) or next_peak_side(*both(name), cell.peak_limit)) in sides
            ]

        def look_again(names: Sequence[str]) -> None:
            base.look_again([branch[name][0] for name in wanted(names, "base")])
            if not (firsts := [branch[name][0] for name in wanted(names, "branch")]):
                return
            options = Options(controls=False, scenarios=_by_file(firsts))
            found = on_branch(cell, folder, options).outcomes
            for first in firsts:
                branch[first.scenario].append(outcome_for(first, found))
            try_changed(found)

        try_changed(result.outcomes)
        waiting = sorted(wanted(branch, "branch", "base"), key=lambda name: not is_red(name))
        size = 1
        while waiting:
            batch, waiting, size = waiting[:size], waiting[size:], AT_A_TIME
            while wanted(batch, "branch", "base"):
                look_again(batch)
            if any(map(is_red, batch)):
                break
        rows = _rows(branch, base, waiting, cell.peak_limit)
        return ComparedCell(
            cell=cell,
            result=_judged(result, rows),
            rows=rows,
            base_fault=base.fault,
            base_measured=base.measured,
        )


def _rows(
    branch: Mapping[str, Sequence[Outcome]],
    base: BaseCell,
    unconfirmed: Sequence[str],
    limit: float | None,
) -> dict[str, ComparedScenario]:
    own: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in base.own_outcomes:
        own[outcome.scenario].append(outcome)
    rows = {}
    for name, looks in branch.items():
        now, found = deciding(looks), difference(looks, base.looks(looks[0]))
        if found.kind in RED and name in unconfirmed:
            found = replace(found, kind="suspect")
        peak = peak_difference(looks, base.looks(looks[0]), limit)
        if peak and peak.kind in RED and name in unconfirmed:
            peak = replace(peak, kind="suspect")
        # A changed scenario that needs as much with the base's library fails nothing.
        peak = peak or peak_difference(looks, own.get(name, ()), None)
        leaked = any(look.findings for look in evidence(own.get(name, ())))
        revealed = found.kind in OLD and base.is_changed(now) and not leaked
        rows[name] = ComparedScenario(outcome=now, difference=found, revealed=revealed, peak=peak)
    here = [row.outcome for row in rows.values()]
    failed = {outcome.file for outcome in here if outcome.verdict == "error"}
    for name, looks in own.items():
        if name in branch or not ran(looks) or looks[0].file in failed:
            continue
        beside = [outcome for outcome in here if outcome.file == looks[0].file]
        if reason := _why_skipped(looks[0], beside, own, base.branch_text(looks[0])):
            skip = Outcome(name, "skipped", file=looks[0].file, reason=reason)
            rows[name] = ComparedScenario(outcome=skip, difference=difference([skip], looks))
        else:
            removed = Difference("removed", base=describe(deciding(looks)))
            rows[name] = ComparedScenario(outcome=looks[0], difference=removed)
    return rows


def _why_skipped(gone: Outcome, beside: Sequence[Outcome], old: Container[str], text: bytes) -> str:
    """Of a scenario that the branch did not list. It is empty for one that was deleted."""

    def function(outcome: Outcome) -> str:
        return outcome.scenario.partition("[")[0].rpartition("::")[2]

    # One skip stands for a whole file, or for an empty list of parameters.
    for skip in (each for each in beside if each.verdict == "skipped" and each.scenario not in old):
        if function(skip) in (PurePath(gone.file).stem, function(gone)):
            return skip.reason or "no reason is given"
    defined = "::" in gone.scenario and f"def {function(gone)}(".encode() in text
    listed = function(gone) in map(function, beside)
    return "its file defines it, but pytest no longer selects it" if defined and not listed else ""


def _judged(result: CellResult, rows: Mapping[str, ComparedScenario]) -> CellResult:
    """The result from which the usual report draws the same exit code."""

    def judged(outcome: Outcome, found: Difference, peak: Difference | None) -> Outcome:
        if peak and found.kind not in (*RED, "suspect"):
            if peak.kind in RED:
                return replace(outcome, reason=peak.branch, over_peak_limit=True)
            found = peak if peak.kind in UNDECIDED else found
        if found.kind in UNDECIDED and outcome.verdict in ("leak", "clean", "skipped"):
            reason = found.branch + f" (the base: {found.base})" * bool(found.base)
            return replace(outcome, verdict="inconclusive", reason=reason, reach={})
        if found.kind in (*RED, "suspect"):
            return replace(outcome, notes=(*outcome.notes, f"the base: {found.base}"))
        return outcome

    here = [row for row in rows.values() if row.difference.kind != "removed"]
    return replace(
        result,
        outcomes=tuple(judged(row.outcome, row.difference, row.peak) for row in here),
        known={name: Known() for name, row in rows.items() if row.difference.kind in OLD},
    )


def _by_file(outcomes: Iterable[Outcome]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for outcome in outcomes:
        names[outcome.file].append(outcome.scenario)
    return names
