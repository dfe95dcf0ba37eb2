"""history.json: what is new, fixed or worse from one published run to the next."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from leakmatrix.model import limits
from leakmatrix.model.meters import Meter
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_rate
from leakmatrix.results.history_keys import keys_for
from leakmatrix.results.standing import counterpart, left_standing
from leakmatrix.results.status import Status, is_smaller, shown_by
from leakmatrix.results.table import Column, Entry, Table
from leakmatrix.stored import Format
from leakmatrix.text import one_line

KEPT_RUNS = 50
KEPT_CHANGES = 200  # of each earlier run
KEPT_RATES = 30_000  # in all earlier runs together, the newest first

Kind = Literal["new", "worse", "mended"]  # as stored; the last is shown as "fixed"
Leaks = tuple[Finding, ...] | None  # None is clean
Rate = tuple[str, float, float, float]  # a meter, its growth per step, and the interval
Rates = dict[str, dict[str, Rate | None]]  # by cell and scenario; None is clean
Steps = dict[Meter, int]  # the fewest in which a leak is known to show


@dataclass(frozen=True, kw_only=True)
class Change:
    kind: Kind
    cell: str
    scenario: str
    detail: str

    @property
    def word(self) -> str:
        return "fixed" if self.kind == "mended" else self.kind

    @property
    def sentence(self) -> str:
        return one_line(f"{self.word}: {self.scenario} in {self.cell} ({self.detail})")


@dataclass(frozen=True, kw_only=True)
class Published:
    date: datetime  # of its newest result
    commit: str | None
    counts: dict[Status, int]
    changes: tuple[Change, ...]
    rates: Rates = field(default_factory=dict)  # of what has leaked in any run that is kept
    # By cell and scenario, the meters that leaked beside the one in `rates`.
    other_rates: dict[str, dict[str, list[Rate]]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Of the runs that showed a leak."""

    quick: bool = False  # no full run has measured it
    unseen: tuple[str, ...] = ()  # it showed although these had no meter


@dataclass(frozen=True, kw_only=True)
class History:
    """A cell is stored under its key: see `keys`."""

    runs: tuple[Published, ...]  # the oldest first
    # The last verdict by cell and scenario, kept through runs that did not measure it.
    last: dict[str, dict[str, Leaks]]
    seen: dict[str, dict[str, str]] = field(default_factory=dict)  # what each cell last was
    shown_by: dict[str, dict[str, Steps]] = field(default_factory=dict)  # for the leaks in `last`
    limits: dict[str, dict[str, Limits]] = field(default_factory=dict)  # for those that had any


HISTORY = Format("history", History)
EMPTY = History(runs=(), last={})


def load(path: Path) -> History:
    """The history in a file; a file that does not exist yet starts one."""
    return HISTORY.load(path) if path.exists() else EMPTY


def own_entries(table: Table) -> list[tuple[Column, Entry]]:
    return [(c, e) for c, e in table.entries if not (e.run.foreign or e.run.beside)]


def keys(history: History, table: Table) -> dict[Column, str]:
    """The key under which each column that has a verdict is stored."""
    stored = {key: history.seen.get(key, {}) for key in history.last}
    return keys_for(dict.fromkeys(column for column, _ in _verdicts(table)), stored)


def _verdicts(table: Table) -> list[tuple[Column, Entry]]:
    entries = own_entries(table)
    return [(c, e) for c, e in entries if e.verdict in ("clean", "leak") and not e.is_control]


def _by_key(history: History, table: Table) -> dict[tuple[str, str], list[tuple[Column, Entry]]]:
    """The verdicts by cell and scenario, the oldest first: a leak may stand beside later ones."""
    key_of = keys(history, table)
    found = defaultdict(list)
    for column, entry in _verdicts(table):
        found[key_of[column], entry.outcome.scenario].append((column, entry))
    return {key: sorted(own, key=lambda p: p[1].run.result.date) for key, own in found.items()}


def advance(history: History, table: Table) -> History:
    """Add a run. Publishing the same results again adds nothing."""
    entries = own_entries(table)
    if not entries:
        return history
    last = {cell: dict(scenarios) for cell, scenarios in history.last.items()}
    shown = {cell: dict(scenarios) for cell, scenarios in history.shown_by.items()}
    limited = {cell: dict(scenarios) for cell, scenarios in history.limits.items()}
    seen = dict(history.seen)
    followed = {(c, s) for run in history.runs for c, r in run.rates.items() for s in r if r[s]}
    changes: list[Change] = []
    rates: Rates = {}
    other_rates: dict[str, dict[str, list[Rate]]] = {}
    were_clean = []
    for (cell, scenario), own in _by_key(history, table).items():
        scenarios = last.setdefault(cell, {})
        now = before = scenarios.get(scenario)
        steps = shown.get(cell, {}).pop(scenario, {})
        limits = limits_before = limited.get(cell, {}).pop(scenario, Limits())
        for _, entry in own:
            now, steps, limits = _after(entry.outcome, now, steps, limits)
        first_full = limits_before.quick and not limits.quick
        column, entry = ([pair for pair in own if now and pair[1].verdict == "leak"] or own)[-1]
        if history.runs and (found := _compare(before, now, scenario in scenarios, first_full)):
            was = history.seen.get(cell, {}).items()
            moved = [f"{k} was {v}" for k, v in was if column.seen.get(k, v) != v]
            name = column.name + " (recorded)" * entry.run.result.recorded
            detail = "; ".join([found[1], *moved])
            changes.append(Change(kind=found[0], cell=name, scenario=scenario, detail=detail))
        if now and before is None and scenario in scenarios:
            were_clean.append((cell, scenario))
        recalled = bool(now) and entry.verdict == "clean"  # which gives no rate, and is no fix
        if not recalled and (now or before or (cell, scenario) in followed):
            each = _rates(now or ())
            rates.setdefault(cell, {})[scenario] = next(iter(each), None)
            if each[1:]:
                other_rates.setdefault(cell, {})[scenario] = each[1:]
        if steps:
            shown.setdefault(cell, {})[scenario] = steps
        if now and limits != Limits():
            limited.setdefault(cell, {})[scenario] = limits
        scenarios[scenario], seen[cell] = now, column.seen
    newest = max((entry.run.result for _, entry in entries), key=lambda result: result.date)
    runs = list(history.runs)
    if runs and runs[-1].date == newest.date:
        changes += runs.pop().changes
    if runs and were_clean:  # so that a graph starts where the leak did
        earlier = {cell: dict(scenarios) for cell, scenarios in runs[-1].rates.items()}
        for cell, scenario in were_clean:
            earlier.setdefault(cell, {}).setdefault(scenario, None)
        runs[-1] = replace(runs[-1], rates=earlier)
    changes.sort(key=lambda change: get_args(Kind).index(change.kind))
    this = Published(
        date=newest.date,
        commit=newest.commit,
        counts=table.counts,
        changes=tuple(changes),
        rates=rates,
        other_rates=other_rates,
    )
    kept = (*_trimmed(runs[1 - KEPT_RUNS :]), this)
    shown = {cell: scenarios for cell, scenarios in shown.items() if scenarios}
    limited = {cell: scenarios for cell, scenarios in limited.items() if scenarios}
    return History(runs=kept, last=last, seen=seen, shown_by=shown, limits=limited)


def _after(
    outcome: Outcome, before: Leaks, steps: Steps, limits: Limits
) -> tuple[Leaks, Steps, Limits]:
    """What leaks after a verdict: its own findings, and those that it leaves standing."""
    standing = left_standing(outcome, before or (), steps, limits.unseen)
    kept = {f.meter: steps[f.meter] for f in standing if f.kind == "growth" and f.meter in steps}
    if outcome.verdict == "clean":
        return standing or None, kept, limits
    own = tuple(finding for finding in outcome.findings if not counterpart(finding, standing))
    quick = outcome.quick and (before is None or limits.quick)
    unseen = tuple(name for name in outcome.unseen if not standing or name in limits.unseen)
    steps = shown_by(replace(outcome, findings=own)) | kept
    return own + standing, steps, Limits(quick=quick, unseen=unseen)


def rate_of(entry: Entry) -> Rate | None:
    """The size of a leak, in bytes where it has any."""
    return next(iter(_rates(entry.chief_findings)), None)


def _rates(findings: Iterable[Finding]) -> list[Rate]:
    """Those in bytes first."""
    in_order = sorted(findings, key=lambda finding: finding.unit != "bytes")
    return [(f.meter, f.per_step, f.low, f.high) for f in in_order]


def _trimmed(runs: list[Published]) -> list[Published]:
    kept, total = [], 0
    for run in reversed(runs):
        total += sum(map(len, run.rates.values()))
        total += sum(len(rates) for cell in run.other_rates.values() for rates in cell.values())
        within = run if total <= KEPT_RATES else replace(run, rates={}, other_rates={})
        kept.append(replace(within, changes=run.changes[:KEPT_CHANGES]))
    return kept[::-1]


def _compare(
    before: Leaks, now: Leaks, measured_before: bool, first_full: bool
) -> tuple[Kind, str] | None:
    if now is None:
        return None if before is None else ("mended", f"was {_rate(before)}")
    if before is None:
        return "new", f"{_rate(now)}; {'was clean' if measured_before else 'first measurement'}"
    worse = [finding for finding in now if _is_worse(finding, before)]
    if first_full:  # a longer run of the same leak names more meters, and reaches a higher peak
        worse = [f for f in worse if f.kind == "growth" and counterpart(f, before)]
    if not worse:
        return None
    were = [old for finding in worse if (old := counterpart(finding, before))]
    was = ", ".join(map(format_rate, were)) or _rate(before)
    return "worse", f"{', '.join(map(format_rate, worse))}; was {was}"


def _is_worse(finding: Finding, before: tuple[Finding, ...]) -> bool:
    if old := counterpart(finding, before):
        return is_smaller(old, finding)
    # Another meter may name the same leak, as when a newer version sees into a pool.
    return bool(limits.excess([finding], {old.meter: old.high for old in before}))


def _rate(findings: tuple[Finding, ...]) -> str:
    return format_rate(findings[0]) if findings else "a leak"
