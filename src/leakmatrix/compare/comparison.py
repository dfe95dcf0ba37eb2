"""One cell on both sides: a first look at everything, then further ones where they are needed."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from leakmatrix.compare.base import (
    BaseCell,
    BaseCommit,
    Ground,
    Measure,
    first_look,
    further_look,
    outcome_for,
)
from leakmatrix.compare.cells import refuse_own_copy
from leakmatrix.compare.difference import (
    OLD,
    RED,
    UNDECIDED,
    Difference,
    Relation,
    Side,
    deciding,
    describe,
    difference,
    evidence,
    expects_small,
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
        if result.identity is None or any(o.scenario == WHOLE_CELL for o in result.outcomes):
            unmeasured = [Outcome("", "not-run")]
            rows = {
                o.scenario: ComparedScenario(outcome=o, difference=difference([o], unmeasured))
                for o in result.outcomes
            }
            return ComparedCell(cell=cell, result=_judged(result, rows), rows=rows)
        if self.ground.existing and (cell.scenarios or cell.tests):
            refuse_own_copy(self.base.branch, self.base.own.top, result.identity.packages)
        base = BaseCell(self.base, cell, result.identity, self.ground, on_base, self.fresh)
        base.look_at_all(self.quick)
        pairs = {o.scenario: Pair([o], base, cell.peak_limit) for o in result.outcomes}

        def try_changed(these: Iterable[Pair]) -> None:
            suspects = [p.branch[-1] for p in these if p.branch[-1].findings or p.needs_more]
            base.try_changed(suspects, self.quick)

        def look_again(these: Sequence[Pair], side: Side, options: Options) -> None:
            firsts = [pair.first for pair in these]
            if side == "base":
                base.look_again(firsts, options)
                return
            found = on_branch(cell, folder, replace(options, scenarios=_by_file(firsts))).outcomes
            for pair in these:
                pair.branch.append(outcome_for(pair.first, found))
            try_changed(these)

        try_changed(pairs.values())
        waiting = sorted((p for p in pairs.values() if p.next_side), key=lambda p: not p.is_red)
        for start in range(1 - AT_A_TIME, len(waiting), AT_A_TIME):
            batch = waiting[max(0, start) : start + AT_A_TIME]
            while look := next(filter(None, (pair.next_look for pair in batch)), None):
                look_again([pair for pair in batch if pair.next_look == look], *look)
            if any(pair.is_red for pair in batch):
                break
        rows = _rows(pairs, base)
        return ComparedCell(
            cell=cell,
            result=_judged(result, rows),
            rows=rows,
            base_fault=base.fault,
            base_measured=base.measured,
        )


@dataclass(frozen=True)
class Pair:
    """One scenario's outcomes so far, on both sides."""

    branch: list[Outcome]
    base: BaseCell
    limit: float | None  # of a rise of its peak

    @property
    def first(self) -> Outcome:
        return self.branch[0]

    @property
    def both(self) -> tuple[Sequence[Outcome], Sequence[Outcome]]:
        return self.branch, self.base.looks(self.first)

    @property
    def next_side(self) -> Side | None:
        return next_side(*self.both) or next_peak_side(*self.both, self.limit)

    @property
    def next_look(self) -> tuple[Side, Options] | None:
        branch, base = self.both
        if not (side := self.next_side):
            return None
        return side, further_look(expects_small(base if side == "base" else branch, base))

    @property
    def needs_more(self) -> bool:
        return (peak := peak_difference(*self.both, self.limit)) is not None and peak.kind in RED

    @property
    def is_red(self) -> bool:
        return difference(*self.both).kind in RED or self.needs_more

    def row(self, own: Sequence[Outcome]) -> ComparedScenario:
        """`own` are the outcomes of the base's own text of the scenario."""

        def so_far(found: Difference) -> Difference:
            return replace(found, kind="suspect") if found.kind in RED and self.next_side else found

        now, found = deciding(self.branch), so_far(difference(*self.both))
        peak = peak_difference(*self.both, self.limit)
        leaked = any(look.findings for look in evidence(own))
        return ComparedScenario(
            outcome=now,
            difference=found,
            revealed=found.kind in OLD and self.base.is_changed(now) and not leaked,
            # A changed scenario that needs as much with the base's library fails nothing.
            peak=so_far(peak) if peak else peak_difference(self.branch, own, None),
        )


def _rows(pairs: Mapping[str, Pair], base: BaseCell) -> dict[str, ComparedScenario]:
    own: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in base.own_outcomes:
        own[outcome.scenario].append(outcome)
    rows = {name: pair.row(own.get(name, ())) for name, pair in pairs.items()}
    here = [row.outcome for row in rows.values()]
    failed = {outcome.file for outcome in here if outcome.verdict == "error"}
    for name, looks in own.items():
        if name in pairs or not ran(looks) or looks[0].file in failed:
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
