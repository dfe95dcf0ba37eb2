"""Results from any machine, shard or day -> one table, with the best evidence for each key.

Their order and repeats change nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import permutations

import msgspec

from leakmatrix.matrix.icds import built_in
from leakmatrix.model.axes import AXES, Axes
from leakmatrix.model.limits import over
from leakmatrix.model.records import Outcome
from leakmatrix.results.seen import roughly
from leakmatrix.results.status import (
    GRAVITY,
    MEASURED,
    Status,
    control_effect,
    left_standing,
    status_of,
)
from leakmatrix.results.store import WHOLE_CELL, CellResult, Foreign, Use
from leakmatrix.results.table import Column, Entry, Table, natural
from leakmatrix.text import one_line

NO_DATE = datetime.fromtimestamp(0, UTC)
_FOREIGN: dict[Status, Status] = {"clean": "passed", "leak": "failed"}


def merge(
    results: Iterable[CellResult],
    required: Sequence[Axes] = (),
    problems: Iterable[str] = (),
    libraries: Sequence[str | None] = (),
) -> Table:
    """`libraries` come first, in their order."""
    cells: defaultdict[str, list[Entry]] = defaultdict(list)
    files = []
    for result in results:
        if result.foreign:
            files.append((result.foreign, result))
        else:
            cells[result.cell.id] += _scenarios(result)
    kept = {cell: _best(entries) for cell, entries in cells.items()}
    for axes in required:
        kept[axes.id] = _require(axes, kept.get(axes.id, []))
    columns = sorted((c for entries in kept.values() for c in _columns(entries)), key=_place)
    places = {library: place for place, library in enumerate(libraries)}
    columns.sort(key=lambda column: places.get(column.axes.library, len(places)))
    return Table(columns=(*columns, *_file_columns(files)), problems=tuple(sorted(set(problems))))


def entries_of(result: CellResult) -> list[Entry]:
    return _with_controls(_scenarios(result))


def _with_controls(entries: Iterable[Entry]) -> list[Entry]:
    return [each for entry in entries for each in (entry, *entry.controls)]


def _scenarios(result: CellResult) -> list[Entry]:
    """Each scenario's entry holds its controls, which stay or go with it."""
    empty = Outcome(WHOLE_CELL, "error", reason="the result holds no scenario")
    outcomes = result.outcomes or (empty,)
    names = {outcome.scenario for outcome in outcomes if outcome.control_of is None}
    controls = defaultdict(list)
    for outcome in outcomes:
        controls[outcome.control_of].append(outcome)

    def entry(outcome: Outcome, parent: Outcome | None = None) -> Entry:
        known = result.known.get(outcome.scenario)
        status = status_of(outcome, known)
        if result.foreign:
            status = _FOREIGN.get(status, status)
        elif result.use == "required" and status == "not-run":
            status = "missing"
        own = controls.get(outcome.scenario, ()) if outcome.control_of is None else ()
        return Entry(
            result=result,
            outcome=outcome,
            status=status,
            known=known,
            effect=control_effect(outcome, parent),
            controls=tuple(entry(control, outcome) for control in own),
        )

    return [entry(outcome) for outcome in outcomes if outcome.control_of not in names]


def not_run(axes: Axes, reason: str, use: Use = "counted") -> CellResult:
    """Stands for a cell that has no result of its own."""
    outcome = Outcome(WHOLE_CELL, "not-run", reason=reason)
    return CellResult(cell=axes, date=NO_DATE, outcomes=(outcome,), use=use)


def disowned(result: CellResult, why: str) -> CellResult:
    """A result that is not of the run asked for: its leaks still show, and the cell is missing."""
    outcomes = (*only_leaks(result).outcomes, Outcome(WHOLE_CELL, "not-run", reason=why))
    return replace(result, outcomes=outcomes, use="required")


def only_leaks(result: CellResult) -> CellResult:
    leaks = (o for o in result.outcomes if o.verdict == "leak" and o.control_of is None)
    return replace(result, outcomes=tuple(leaks))


def _date(entry: Entry) -> datetime:
    return entry.result.date


def _ran(entry: Entry) -> bool:
    return entry.outcome.verdict != "not-run"


def _rank(entry: Entry) -> tuple[object, ...]:
    """The newest wins, but not-run never over a result. Then the graver, and the better known."""
    result, outcomes = entry.result, [each.outcome for each in (entry, *entry.controls)]
    weight = (GRAVITY[entry.status], len(result.seen), not result.recorded, entry.is_counted)
    detail = sum(len(outcome.curves) for outcome in outcomes)
    # The spelling settles a tie the same way in any order.
    spelling = msgspec.json.encode((outcomes, entry.known, result.identity, result.commit))
    return (_ran(entry), result.date, *weight, detail, spelling)


def _best(entries: list[Entry]) -> list[Entry]:
    """The entries of one cell for which there is no better evidence."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry.outcome.scenario].append(entry)
    kept = []
    for rivals in by_name.values():
        if len(rivals) > 1:
            rivals.sort(key=_rank, reverse=True)
        kept += [e for n, e in enumerate(rivals) if not any(_replaces(r, e) for r in rivals[:n])]
    errors = [entry for entry in kept if entry.verdict == "error"]

    def is_outdated(entry: Entry) -> bool:
        if entry.status in ("clean", "skipped") and any(
            _holds(error, entry) and _date(error) > _date(entry) and _may_be_alike(error, entry)
            for error in errors
        ):
            return True  # a cell or a file that now fails is not clean for having been so
        if entry.verdict in MEASURED:
            return False
        is_wide = entry.outcome.scenario == WHOLE_CELL or entry.is_files_error
        return _is_overtaken(entry, kept if is_wide else by_name[entry.outcome.scenario])

    kept = [entry for entry in kept if not is_outdated(entry)]
    left = set(kept)
    return [
        entry
        for entry in kept
        if not any(_adds_nothing(entry, r) for r in by_name[entry.outcome.scenario] if r in left)
    ]


def _covers(new: Entry, old: Entry) -> bool:
    """Whether one result may speak for another, which takes the same setting."""
    if old.is_counted and not new.is_counted and old.status in MEASURED:
        return False  # what sets no exit code cannot take one away
    if new.result.card != old.result.card:
        return False
    # A patch release may be what starts or ends a leak, so such a pair stays side by side.
    agree = {new.verdict, old.verdict} != {"leak", "clean"}
    return old.result.is_part_of(new.result) or (agree and _renews(new.result, old.result))


def _renews(new: CellResult, old: CellResult) -> bool:
    """Whether a record was taken again, on a machine that has only had its updates since."""
    alike = old.recorded and roughly(old.seen).items() <= roughly(new.seen).items()
    return alike and new.recorded and new.date > old.date


def _is_cheaper(new: Entry, old: Entry) -> bool:
    same = new.outcome.scenario == old.outcome.scenario
    return same and new.outcome.quick and not old.outcome.quick


def _replaces(new: Entry, old: Entry) -> bool:
    if not _covers(new, old):
        return False
    if _date(new) == _date(old):
        return True
    if old.verdict == "leak" and not old.is_control:
        # A rate just within a limit does not repeat one that is just over it.
        up_to, excused = old.known and old.known.up_to, old.status == "leak" != new.status
        strict = over(old.outcome.findings, up_to) if up_to and excused else ()
        standing = left_standing(old.outcome, new.outcome, strict)
        return new.verdict in ("clean", "leak") and not standing
    if old.verdict in ("inconclusive", "error"):
        return not _is_cheaper(new, old)
    return not _adds_nothing(new, old)


def _adds_nothing(new: Entry, old: Entry) -> bool:
    """Whether a quick pass only repeats what a full run found at the same commit."""
    if not (new.verdict == old.verdict == "clean" and _is_cheaper(new, old)):
        return False
    one, other = new.result, old.result
    return all(getattr(one, f) == getattr(other, f) for f in ("seen", "commit", "recorded", "use"))


def _holds(wide: Entry, entry: Entry) -> bool:
    """Whether an entry stands for another's scenario, or for its file, its folder or its cell."""
    if wide.outcome.scenario in (WHOLE_CELL, entry.outcome.scenario):
        return True
    return wide.is_files_error and f"{entry.outcome.file}/".startswith(f"{wide.outcome.file}/")


def _is_overtaken(gap: Entry, others: list[Entry]) -> bool:
    """Whether an entry that measured nothing yields to a result that it stands for."""
    # A narrowed run vouches for no other scenario.
    needs_whole = gap.outcome.scenario == WHOLE_CELL and not gap.result.narrowed
    ran = [
        each
        for each in others
        if _ran(each) and _holds(gap, each) and gap.result.is_part_of(each.result)
        if not (needs_whole and each.result.narrowed) and not (_ran(gap) and _is_cheaper(each, gap))
    ]
    unfinished = any(_date(e) == _date(gap) and e.result.card == gap.result.card for e in ran)
    if _ran(gap) or unfinished or (gap.status == "missing" and _date(gap) != NO_DATE):
        return any(_date(each) > _date(gap) for each in ran)
    # That a cell was not run today stays beside what was recorded for it.
    return any(not each.result.recorded or gap.result.recorded for each in ran)


def _may_be_alike(one: Entry, other: Entry) -> bool:
    """Whether two ran on one card, and nothing that both have seen tells them apart."""
    pairs = permutations((one.result, other.result))
    alike = any(a.is_part_of(b) or _renews(a, b) for a, b in pairs)
    return alike and one.result.card == other.result.card


def _require(axes: Axes, entries: list[Entry]) -> list[Entry]:
    """Mark a cell as missing unless it has a whole and fresh measurement, or says why not."""
    fresh = [e for e in entries if not e.result.recorded and not e.is_control]
    if undone := [e for e in fresh if not _ran(e)]:
        return [
            replace(e, status="missing", result=replace(e.result, use="required"))
            if e in undone
            else e
            for e in entries
        ]
    if not fresh:
        return entries + _scenarios(not_run(axes, "no result came back", "required"))
    # A leak that stands beside a newer result does not answer for today's run.
    skipped = [entry for entry in fresh if entry.status == "skipped"]
    if not all(e in skipped or any(_follows(later, e) for later in skipped) for e in fresh):
        return entries
    why = Outcome(WHOLE_CELL, "not-run", reason="every scenario was skipped")
    # With that run's date, the gap is still there when the report's JUnit is read back.
    newest = max(fresh, key=_rank).result
    return entries + _scenarios(replace(newest, outcomes=(why,), use="required"))


def _follows(later: Entry, entry: Entry) -> bool:
    alike = later.outcome.scenario == entry.outcome.scenario and _covers(later, entry)
    return alike and _date(later) > _date(entry)


def _columns(entries: list[Entry]) -> Iterator[Column]:
    """One cell's entries in as few columns as keep different settings apart."""
    by_run = defaultdict(list)
    for entry in _with_controls(entries):
        by_run[_date(entry), entry.result.recorded, *entry.result.seen.items()].append(entry)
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
            axes=max(group, key=_date).result.cell,
            entries={
                e.outcome.scenario: e for e in sorted(group, key=lambda e: _row_order(e.outcome))
            },
        )
        for group in groups
    ]
    columns.sort(key=lambda column: column.results[0].date, reverse=True)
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
    place = siblings.index(column)  # the newest first
    return f"earlier run {place}" if place > 1 else ("newest run", "earlier run")[place]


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


def _file_columns(files: list[tuple[Foreign, CellResult]]) -> Iterator[Column]:
    """A column for each foreign file. A copy counts once."""
    distinct: dict[tuple[str, str], tuple[Foreign, CellResult]] = {}
    for file, result in sorted(files, key=lambda pair: pair[0]):
        distinct.setdefault((file.name, file.digest), (file, result))
    names = Counter(name for name, _ in distinct)
    labels: Counter[str] = Counter()
    for file, result in sorted(distinct.values(), key=lambda p: (natural(p[0].folder), p[0])):
        label = file.name if names[file.name] == 1 else f"{file.folder}/{file.name}"
        labels[label] += 1
        axes = Axes(id=label if labels[label] == 1 else f"{label} ({labels[label]})")
        yield Column(axes=axes, entries={e.outcome.scenario: e for e in entries_of(result)})
