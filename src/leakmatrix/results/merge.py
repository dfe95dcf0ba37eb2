"""Runs from any machine, shard or day -> one table. Their order and repeats change nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from leakmatrix.matrix.icds import built_in
from leakmatrix.model.axes import AXES, Axes
from leakmatrix.model.records import Outcome
from leakmatrix.results.standing import left_standing
from leakmatrix.results.status import GRAVITY, MEASURED, Status, control_effect, shown_by, status_of
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.results.table import Column, Entry, Foreign, Run, Table, natural
from leakmatrix.text import one_line

NO_DATE = datetime.fromtimestamp(0, UTC)
_FOREIGN: dict[Status, Status] = {"clean": "passed", "leak": "failed"}


def merge(
    runs: Iterable[Run],
    required: Sequence[Axes] = (),
    problems: Iterable[str] = (),
    libraries: Sequence[str | None] = (),
) -> Table:
    """`libraries` come first, in their order."""
    cells: defaultdict[str, list[Entry]] = defaultdict(list)
    files = []
    for run in runs:
        if run.foreign:
            files.append((run.foreign, run))
        else:
            cells[run.result.cell.id] += entries_of(run)
    kept = {cell: _survivors(entries) for cell, entries in cells.items()}
    for axes in required:
        kept[axes.id] = _require(axes, kept.get(axes.id, []))
    columns = sorted((c for entries in kept.values() for c in _columns(entries)), key=_place)
    places = {library: place for place, library in enumerate(libraries)}
    columns.sort(key=lambda column: places.get(column.axes.library, len(places)))
    return Table(columns=(*columns, *_file_columns(files)), problems=tuple(sorted(set(problems))))


def entries_of(run: Run) -> list[Entry]:
    empty = Outcome(WHOLE_CELL, "error", reason="the result holds no scenario")
    outcomes = run.result.outcomes or (empty,)
    by_name = {outcome.scenario: outcome for outcome in outcomes}
    entries = []
    for outcome in outcomes:
        known = run.result.known.get(outcome.scenario)
        status = status_of(outcome, known)
        if run.foreign:
            status = _FOREIGN.get(status, status)
        elif run.missing and status == "not-run":
            status = "missing"
        parent = None if outcome.control_of is None else by_name.get(outcome.control_of)
        effect = control_effect(outcome, parent)
        entries.append(Entry(run=run, outcome=outcome, status=status, known=known, effect=effect))
    return entries


def not_run(axes: Axes, reason: str, *, missing: bool = False) -> Run:
    """Stands for a cell that has no result of its own."""
    outcome = Outcome(WHOLE_CELL, "not-run", reason=reason)
    return Run(result=CellResult(cell=axes, date=NO_DATE, outcomes=(outcome,)), missing=missing)


def disowned(run: Run, why: str) -> Run:
    """A result that is not of the run asked for: its leaks still show, and the cell is missing."""
    outcomes = (*_leaks(run), Outcome(WHOLE_CELL, "not-run", reason=why))
    return replace(run, result=replace(run.result, outcomes=outcomes), missing=True)


def only_leaks(run: Run) -> list[Run]:
    """A run with nothing but its leaks, if it has any."""
    leaks = _leaks(run)
    return [replace(run, result=replace(run.result, outcomes=leaks))] if leaks else []


def _leaks(run: Run) -> tuple[Outcome, ...]:
    return tuple(o for o in run.result.outcomes if o.verdict == "leak" and o.control_of is None)


def _date(entry: Entry) -> datetime:
    return entry.run.result.date


def _ran(entry: Entry) -> bool:
    return entry.outcome.verdict != "not-run"


def _rank(entry: Entry) -> tuple[object, ...]:
    """The newest wins, but not-run never over a result.

    Of two as new, the graver, and then the one that knows more of its setting.
    """
    run, result = entry.run, entry.run.result
    # The spelling settles a tie the same way in any order.
    spelling = msgspec.json.encode((entry.outcome, entry.known, result.identity, result.commit))
    weight = (GRAVITY[entry.status], len(run.seen), not result.recorded, not run.copied)
    return (_ran(entry), result.date, *weight, spelling)


def _is_leak(entry: Entry) -> bool:
    return entry.outcome.verdict == "leak" and not entry.is_control


def _covers(winner: Entry, entry: Entry) -> bool:
    """Whether one result may speak for another, which takes the same setting."""
    if winner.run.beside and not entry.run.beside and entry.status in MEASURED:
        return False  # what sets no exit code cannot take one away
    return winner.run.card == entry.run.card and entry.run.is_part_of(winner.run)


def _replaces(winner: Entry, entry: Entry) -> bool:
    """An older leak yields only to a verdict that accounts for each of its findings."""
    if not _covers(winner, entry):
        return False
    if not _is_leak(entry) or _date(winner) == _date(entry):
        return True
    new, old = winner.outcome, entry.outcome
    # A rate just within a budget does not repeat one that is just over it.
    as_grave = GRAVITY[winner.status] >= GRAVITY[entry.status]
    return new.verdict in ("clean", "leak") and not left_standing(
        new, old.findings, shown_by(old), old.unseen, may_repeat=as_grave
    )


def _survivors(entries: list[Entry]) -> list[Entry]:
    """The entries of one cell that no other replaces. A control stays or goes with its scenario."""
    results = {_key(entry, entry.outcome.scenario) for entry in entries}
    controls = defaultdict(list)
    others = []
    for entry in entries:
        if entry.is_control and (parent := _key(entry, entry.outcome.control_of)) in results:
            controls[parent, entry.outcome.scenario].append(entry)
        else:
            others.append(entry)
    kept = _not_replaced(others)
    parents = {_key(entry, entry.outcome.scenario) for entry in kept}
    return kept + [max(own, key=_rank) for (of, _), own in controls.items() if of in parents]


def _key(entry: Entry, scenario: str | None) -> tuple[object, ...]:
    """Names a scenario in an entry's run, and in every copy of that run."""
    return (scenario, _date(entry), *entry.run.seen.items())


def _not_replaced(entries: list[Entry]) -> list[Entry]:
    best = defaultdict(list)
    for entry in entries:
        best[entry.outcome.scenario].append(entry)
    for scenario, rivals in best.items():
        if len(rivals) > 1:
            rivals.sort(key=_rank, reverse=True)
            best[scenario] = [
                entry
                for place, entry in enumerate(rivals)
                if not any(_replaces(winner, entry) for winner in rivals[:place])
            ]
    every = [entry for rivals in best.values() for entry in rivals]
    overtaken = set(_overtaken_in_their_file(every))

    def failed_since(entry: Entry) -> bool:
        """A cell that now fails is not clean for having been so, nor rid of its leaks."""
        return not _is_leak(entry) and any(
            _ran(whole) and _date(whole) > _date(entry) and _may_be_alike(whole, entry)
            for whole in best.get(WHOLE_CELL, ())
        )

    def replaced_elsewhere(entry: Entry) -> bool:
        """Whether an entry that stands for a whole cell, a file or no card has been overtaken."""
        if entry in overtaken:
            return True
        if entry.outcome.verdict in MEASURED:
            return False
        rivals = best[entry.outcome.scenario]
        if entry.outcome.scenario == WHOLE_CELL:  # a narrowed run vouches for no other scenario
            rivals = [e for e in every if not e.run.result.narrowed or entry.run.result.narrowed]
        ran = [e for e in rivals if _ran(e) and entry.run.is_part_of(e.run)]
        unfinished = any(_date(e) == _date(entry) and e.run.card == entry.run.card for e in ran)
        if _ran(entry) or unfinished or (entry.run.missing and _date(entry) != NO_DATE):
            return any(_date(e) > _date(entry) for e in ran)
        # That a cell was not run today stays beside what was recorded for it.
        return any(not e.run.result.recorded or entry.run.result.recorded for e in ran)

    return [entry for entry in every if not (failed_since(entry) or replaced_elsewhere(entry))]


def _may_be_alike(one: Entry, other: Entry) -> bool:
    """Whether two ran on one card, and nothing that both have seen tells them apart."""
    alike = one.run.is_part_of(other.run) or other.run.is_part_of(one.run)
    return alike and one.run.card == other.run.card


def _overtaken_in_their_file(entries: list[Entry]) -> Iterator[Entry]:
    """The error of a whole file shares no key with its scenarios.

    Its error yields to any newer result from that file. What was clean yields to its error.
    """
    ran = [e for e in entries if e.outcome.file and _ran(e) and not e.is_control]
    for error in (entry for entry in ran if entry.is_files_error):
        file = error.outcome.file
        for other in ran:
            inside = f"{other.outcome.file}/".startswith(f"{file}/")  # `file` may be a folder
            if inside and _may_be_alike(other, error):
                if _date(other) > _date(error):
                    yield error
                elif _date(other) < _date(error) and other.status in ("clean", "skipped"):
                    yield other


def _require(axes: Axes, entries: list[Entry]) -> list[Entry]:
    """Mark a cell as missing unless it has a whole and fresh measurement, or says why not."""
    fresh = [e for e in entries if not e.run.result.recorded and not e.is_control]
    undone = [e for e in fresh if not _ran(e)]
    if undone:
        return [replace(e, status="missing") if e in undone else e for e in entries]
    if not fresh:
        return entries + entries_of(not_run(axes, "no result came back", missing=True))
    # A leak that stands beside a newer result does not answer for today's run.
    skipped = [entry for entry in fresh if entry.status == "skipped"]
    if not all(e in skipped or any(_follows(later, e) for later in skipped) for e in fresh):
        return entries
    why = Outcome(WHOLE_CELL, "not-run", reason="every scenario was skipped")
    # With that run's date, the gap is still there when the report's JUnit is read back.
    result = replace(max(fresh, key=_rank).run.result, outcomes=(why,))
    return entries + entries_of(Run(result=result, missing=True))


def _follows(later: Entry, entry: Entry) -> bool:
    alike = later.outcome.scenario == entry.outcome.scenario and _covers(later, entry)
    return alike and _date(later) > _date(entry)


def _columns(entries: list[Entry]) -> Iterator[Column]:
    """One cell's entries in as few columns as keep different settings apart."""
    by_run = defaultdict(list)
    for entry in entries:
        by_run[entry.run.result.date, entry.run.result.recorded, *entry.run.seen.items()].append(
            entry
        )
    groups: list[list[Entry]] = []
    for key in sorted(by_run, key=lambda key: (len(key), key), reverse=True):
        own = by_run[key]
        names = {entry.outcome.scenario for entry in own}
        for group in groups:
            clash = any(entry.outcome.scenario in names for entry in group)
            if not clash and _may_be_alike(own[0], group[0]):
                group += own
                break
        else:
            groups.append(own)
    columns = [
        Column(
            axes=max(group, key=_date).run.result.cell,
            entries={
                e.outcome.scenario: e for e in sorted(group, key=lambda e: _row_order(e.outcome))
            },
        )
        for group in groups
    ]
    for column in columns:
        yield replace(column, mark=_mark(column, [c for c in columns if c.card == column.card]))


def _mark(column: Column, siblings: list[Column]) -> str:
    """What tells a column from its siblings. The only fresh one has none, and so keeps its name."""
    if len(siblings) == 1 or [c for c in siblings if not c.recorded] == [column]:
        return ""
    if all(c.seen != column.seen for c in siblings if c is not column):
        differing = [
            f"{label} {one_line(value, 60)}"
            for label, value in column.seen.items()
            if any(c.seen.get(label) != value for c in siblings)
        ]
        if differing:
            return ", ".join(differing)
    return f"{column.runs[0].result.date:%Y-%m-%d %H:%M:%S}"


def _row_order(outcome: Outcome) -> tuple[str, bool, str]:
    return (outcome.control_of or outcome.scenario, bool(outcome.control_of), outcome.scenario)


def order_of(column: Column, axes: Iterable[str]) -> list[object]:
    """A key that sorts by some axes, with the cells on a GPU after the others."""
    keys: list[object] = []
    for axis in axes:
        value = getattr(column.axes, axis)
        if AXES[axis].form == "pinned":
            icd = built_in().get((value or "").partition("@")[0])
            on_card = column.axes.driver or column.card or (icd and icd.vendor)
            keys.append((bool(on_card), not icd or bool(icd.library)))
        keys.append(natural(value))
    return keys


def _place(column: Column) -> list[object]:
    return [*order_of(column, AXES), *map(natural, (column.axes.id, column.card, column.mark))]


def _file_columns(files: list[tuple[Foreign, Run]]) -> Iterator[Column]:
    """A column for each foreign file. A copy counts once, and yields to the file it came from."""
    at_hand = {file.place for file, run in files if not run.copied}
    distinct: dict[tuple[str, str], tuple[Foreign, Run]] = {}
    for file, run in sorted(files, key=lambda pair: (pair[1].copied, pair[0])):
        if not (run.copied and file.place in at_hand):
            distinct.setdefault((file.name, file.digest), (file, run))
    names = Counter(name for name, _ in distinct)
    labels: Counter[str] = Counter()
    for file, run in sorted(distinct.values(), key=lambda p: (natural(p[0].folder), p[0])):
        label = file.name if names[file.name] == 1 else f"{file.folder}/{file.name}"
        labels[label] += 1
        axes = Axes(id=label if labels[label] == 1 else f"{label} ({labels[label]})")
        yield Column(axes=axes, entries={e.outcome.scenario: e for e in entries_of(run)})
