"""history.json: what is new, fixed or worse from one published run to the next."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from leakmatrix.model.growth import differences, growth_of, order, quantity_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_rate
from leakmatrix.results import upgrades
from leakmatrix.results.history_keys import keys_for
from leakmatrix.results.status import Status, left_standing
from leakmatrix.results.table import Column, Entry, Table
from leakmatrix.stored import Format
from leakmatrix.text import one_line

KEPT_RUNS = 50
KEPT_CHANGES = 200  # of each earlier run
KEPT_RATES = 30_000  # in all earlier runs together, the newest first
KEPT_PEAKS = 60_000  # likewise

Kind = Literal["new", "worse", "fixed"]
Rate = tuple[str, float, float, float]  # a meter, its growth per step, and the interval
Rates = dict[str, dict[str, list[Rate]]]  # by cell and scenario; none is clean
Peaks = dict[str, dict[str, dict[str, int]]]  # by cell, scenario and meter


@dataclass(frozen=True, kw_only=True)
class Change:
    kind: Kind
    cell: str
    scenario: str
    detail: str

    @property
    def sentence(self) -> str:
        return one_line(f"{self.kind}: {self.scenario} in {self.cell} ({self.detail})")


@dataclass(frozen=True, kw_only=True)
class Published:
    date: datetime  # of its newest result
    commit: str | None
    counts: dict[Status, int]
    changes: tuple[Change, ...]
    rates: Rates = field(default_factory=dict)  # of what has leaked in any run that is kept
    peaks: Peaks = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class History:
    """A cell is stored under its key: see `keys`."""

    runs: tuple[Published, ...]  # the oldest first
    # By cell and scenario, the leak that stands, or None for clean.
    last: dict[str, dict[str, Outcome | None]]
    seen: dict[str, dict[str, str]] = field(default_factory=dict)  # what each cell last was


HISTORY = Format("history", History, (upgrades.history,))
EMPTY = History(runs=(), last={})


def load(path: Path) -> History:
    """The history in a file; a file that does not exist yet starts one."""
    return HISTORY.load(path) if path.exists() else EMPTY


def own_entries(table: Table) -> list[tuple[Column, Entry]]:
    return [(c, e) for c, e in table.entries if e.is_counted and not e.result.foreign]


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
    return {key: sorted(own, key=lambda p: p[1].result.date) for key, own in found.items()}


def change(before: Outcome, now: Outcome) -> Kind | None:
    """What two verdicts on one scenario prove to have changed."""
    found = order(growth_of(now), growth_of(before))
    if found == "above":
        return "worse" if before.verdict == "leak" else "new"
    return "fixed" if found == "below" and now.verdict == "clean" else None


def advance(history: History, table: Table) -> History:
    """Add a run. Publishing the same results again adds nothing."""
    entries = own_entries(table)
    if not entries:
        return history
    last = {cell: dict(scenarios) for cell, scenarios in history.last.items()}
    seen = dict(history.seen)
    followed = {(c, s) for run in history.runs for c, r in run.rates.items() for s in r if r[s]}
    changes: list[Change] = []
    rates: Rates = {}
    peaks: Peaks = {}
    were_clean = []
    for (cell, scenario), own in _by_key(history, table).items():
        scenarios = last.setdefault(cell, {})
        now = before = scenarios.get(scenario)
        for _, entry in own:
            now = _after(now, entry.outcome)
        column, entry = ([pair for pair in own if now and pair[1].verdict == "leak"] or own)[-1]
        if history.runs and (found := _told(before, now, scenario in scenarios)):
            was = history.seen.get(cell, {}).items()
            moved = [f"{k} was {v}" for k, v in was if column.seen.get(k, v) != v]
            name = column.name + " (recorded)" * entry.result.recorded
            detail = "; ".join([found[1], *moved])
            changes.append(Change(kind=found[0], cell=name, scenario=scenario, detail=detail))
        if now and before is None and scenario in scenarios:
            were_clean.append((cell, scenario))
        recalled = now and entry.verdict == "clean"  # which gives no rate, and is no fix
        if not recalled and (now or before or (cell, scenario) in followed):
            rates.setdefault(cell, {})[scenario] = rates_of(now) if now else []
        if latest := own[-1][1].outcome.peaks:
            peaks.setdefault(cell, {})[scenario] = latest
        scenarios[scenario], seen[cell] = now, column.seen
    newest = max((entry.result for _, entry in entries), key=lambda result: result.date)
    runs = list(history.runs)
    if runs and runs[-1].date == newest.date:
        changes += runs.pop().changes
    if runs and were_clean:  # so that a graph starts where the leak did
        earlier = {cell: dict(scenarios) for cell, scenarios in runs[-1].rates.items()}
        for cell, scenario in were_clean:
            earlier.setdefault(cell, {}).setdefault(scenario, [])
        runs[-1] = replace(runs[-1], rates=earlier)
    changes.sort(key=lambda each: get_args(Kind).index(each.kind))
    this = Published(
        date=newest.date,
        commit=newest.commit,
        counts=table.counts,
        changes=tuple(changes),
        rates=rates,
        peaks=peaks,
    )
    return History(runs=(*_trimmed(runs[1 - KEPT_RUNS :]), this), last=last, seen=seen)


def _after(before: Outcome | None, now: Outcome) -> Outcome | None:
    """What leaks after a verdict: its own findings, and those that it leaves standing."""
    standing = left_standing(before, now) if before else ()
    if now.verdict == "clean":
        return replace(before, findings=standing) if before and standing else None
    own = (f for f in now.findings if quantity_of(f) not in map(quantity_of, standing))
    quick = now.quick and (before is None or before.quick)
    findings = (*own, *standing)
    return Outcome(
        now.scenario, "leak", findings=findings, steps=now.steps, reach=now.reach, quick=quick
    )


def _told(before: Outcome | None, now: Outcome | None, measured: bool) -> tuple[Kind, str] | None:
    """The change from one leak on record to the next, and its detail."""
    if now is None:
        return ("fixed", f"was {_words(before.findings[:1])}") if before else None
    if before is None:
        was = "was clean" if measured else "first measurement"
        return "new", f"{_words(now.findings[:1])}; {was}"
    if change(before, now) != "worse":
        return None
    orders = differences(growth_of(now), growth_of(before))
    worse, were = (
        [finding for finding in each.findings if orders.get(quantity_of(finding)) == "above"]
        for each in (now, before)
    )
    return "worse", f"{_words(worse)}; was {_words(were or before.findings[:1])}"


def _words(findings: Iterable[Finding]) -> str:
    return ", ".join(map(format_rate, findings)) or "a leak"


def rates_of(outcome: Outcome) -> list[Rate]:
    """Those in bytes first."""
    growth = growth_of(outcome)
    in_order = sorted(outcome.findings, key=lambda finding: finding.unit != "bytes")
    pairs = ((finding, growth[quantity_of(finding)]) for finding in in_order)
    return [(f.meter, f.per_step, interval.low, interval.high) for f, interval in pairs]


def _trimmed(runs: list[Published]) -> list[Published]:
    kept, total, total_peaks = [], 0, 0
    for run in reversed(runs):
        total += sum(len(rates) or 1 for cell in run.rates.values() for rates in cell.values())
        rates = run.rates if total <= KEPT_RATES else {}
        total_peaks += sum(len(peaks) for cell in run.peaks.values() for peaks in cell.values())
        peaks = run.peaks if total_peaks <= KEPT_PEAKS else {}
        kept.append(replace(run, rates=rates, peaks=peaks, changes=run.changes[:KEPT_CHANGES]))
    return kept[::-1]
