"""One cell on both sides. Nothing is red before both have been measured again, in full."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from leakmatrix.compare.base import Base, BaseCell, Measure
from leakmatrix.compare.difference import RED, Difference, Kind, difference
from leakmatrix.matrix.cells import Cell
from leakmatrix.model.records import Outcome
from leakmatrix.results.store import WHOLE_CELL, CellResult, Known
from leakmatrix.runners.measure import Options

# Scenarios in one second look, but for the first, which takes one. Once a leak is confirmed the
# cell is red, and one fault often shows in dozens of tests, each with a full budget on both sides.
AT_A_TIME = 4


@dataclass(frozen=True, kw_only=True)
class Row:
    scenario: str
    file: str
    difference: Difference
    revealed: bool = False  # an old leak, which a new or changed scenario is the first to show


@dataclass(frozen=True, kw_only=True)
class Compared:
    cell: Cell
    result: CellResult  # the branch's, in which a leak that the base has too counts as known
    rows: tuple[Row, ...]
    base_fault: Outcome | None = None
    base_measured: bool = False  # as opposed to kept


@dataclass(frozen=True, kw_only=True)
class Comparison:
    base: Base
    runner: str
    quick: bool
    fresh: bool

    def of(self, cell: Cell, on_branch: Measure, on_base: Measure) -> Compared:
        folder = self.base.branch.path.parent
        result = on_branch(cell, folder, Options(quick=self.quick, controls=False))
        branch = {outcome.scenario: outcome for outcome in result.outcomes}
        if result.identity is None or WHOLE_CELL in branch:
            rows = tuple(_row(o, difference(o, ())) for o in branch.values() if o.verdict != "leak")
            leaks = [o for o in branch.values() if o.verdict == "leak"]
            rows += tuple(_row(o, Difference("unsure", o.verdict, "not measured")) for o in leaks)
            return Compared(cell=cell, result=_judged(result, branch, rows), rows=rows)

        base = BaseCell(self.base, cell, result.identity, self.runner, on_base, self.fresh)
        base.first_look(self.quick)
        base.try_changed(_leaks(branch.values()), self.quick)

        def kind(name: str) -> Kind:
            return difference(branch[name], base.looks(branch[name])).kind

        def again(names: Sequence[str]) -> None:
            first = {name for name in names if branch[name].verdict != "leak"}
            wanted = _by_file(branch[name] for name in names)
            options = Options(thorough=True, controls=False, scenarios=wanted)
            found = {o.scenario: o for o in on_branch(cell, folder, options).outcomes}
            for name in names:
                branch[name] = found.get(name) or _lost(branch[name], found.values())
            base.try_changed(_leaks(branch[name] for name in first), quick=False)
            base.second_look(
                o for o in _leaks(branch[n] for n in names) if kind(o.scenario) != "same"
            )

        waiting = [name for name in branch if kind(name) in RED]
        waiting += [name for name in branch if kind(name) == "unsure" and not base.fault]
        waiting += [name for name, o in branch.items() if o.quick and o.verdict == "inconclusive"]
        unconfirmed = _until_red(waiting, again, kind)
        rows = _rows(branch, base, unconfirmed)
        return Compared(
            cell=cell,
            result=_judged(result, branch, rows),
            rows=rows,
            base_fault=base.fault,
            base_measured=base.measured,
        )


def _until_red(
    waiting: Sequence[str], again: Callable[[Sequence[str]], None], kind: Callable[[str], Kind]
) -> Sequence[str]:
    """Give second looks until one confirms a leak. Returns the scenarios that got none."""
    size = 1
    while waiting:
        batch, waiting, size = waiting[:size], waiting[size:], AT_A_TIME
        again(batch)
        if any(kind(name) in RED for name in batch):
            break
    return waiting


def _rows(
    branch: dict[str, Outcome], base: BaseCell, unconfirmed: Sequence[str]
) -> tuple[Row, ...]:
    own: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in base.own_outcomes:
        own[outcome.scenario].append(outcome)
    rows = []
    for name, outcome in branch.items():
        found = difference(outcome, base.looks(outcome))
        if found.kind in RED and name in unconfirmed:
            found = replace(found, kind="suspect")
        revealed = base.is_changed(outcome) and not _leaks(own.get(name, ()))
        rows.append(replace(_row(outcome, found), revealed=revealed and outcome.verdict == "leak"))
    failed = {outcome.file for outcome in branch.values() if outcome.verdict == "error"}
    for name, looks in own.items():
        found = difference(None, looks)
        if name not in branch and found.kind == "gone" and looks[0].file not in failed:
            rows.append(_row(looks[0], found))
    return tuple(rows)


def _judged(result: CellResult, branch: dict[str, Outcome], rows: Iterable[Row]) -> CellResult:
    """The result from which the usual report draws the same exit code."""
    known, outcomes = {}, dict(branch)
    for row in rows:
        found = row.difference
        if found.kind in ("same", "smaller"):
            known[row.scenario] = Known()
        elif found.kind == "unsure":
            reason = f"it leaks ({found.branch}), and may not be new. The base: {found.base}"
            outcomes[row.scenario] = replace(
                branch[row.scenario], verdict="inconclusive", reason=reason
            )
        elif found.kind in (*RED, "suspect"):
            leak = branch[row.scenario]
            outcomes[row.scenario] = replace(leak, notes=(*leak.notes, f"the base: {found.base}"))
    return replace(result, outcomes=tuple(outcomes.values()), known=known)


def _lost(first: Outcome, second: Iterable[Outcome]) -> Outcome:
    """A second look that gave no outcome clears nothing."""
    why = next((o for o in second if o.verdict in ("error", "not-run")), None)
    cause = why.reason if why else "no result"
    reason = f"{first.verdict} at first, and the second look failed: {cause}"
    return Outcome(
        first.scenario, "error", file=first.file, reason=reason, log=why.log if why else ""
    )


def _row(outcome: Outcome, found: Difference) -> Row:
    return Row(scenario=outcome.scenario, file=outcome.file, difference=found)


def _leaks(outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.verdict == "leak"]


def _by_file(outcomes: Iterable[Outcome]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for outcome in outcomes:
        names[outcome.file].append(outcome.scenario)
    return names
