"""What a report says in words, whatever its format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath

from leakmatrix import __version__
from leakmatrix.errors import ExitCode
from leakmatrix.model import limits
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_estimate, format_rate, format_reach
from leakmatrix.reports.hints import commands
from leakmatrix.results import seen
from leakmatrix.results.history import History, keys
from leakmatrix.results.merge import NO_DATE
from leakmatrix.results.status import LOOKS, MEASURED, UNDECIDED, Status
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.results.table import Column, Entry, Table
from leakmatrix.text import listed, one_line, short_commit

_TOPICS: dict[Status, str] = {
    "failed": "Failed tests",
    "error": "Errors",
    "missing": "Missing: required, and not measured",
    "inconclusive": "Inconclusive",
    "known-inconclusive": "Inconclusive, and known at any size",
    "not-run": "No machine ran these (not-run)",
    "skipped": "Skipped",
}
_UNREAD = "Files that could not be read"
_OVER = "Known leaks over their limit"
_PEAK = "Peaks over their limit"
_ALSO_FAILED = "Leaks whose scenario then failed"
_STOPPED = "Known leaks that have stopped leaking"
_BLIND = "Blind meters"
_UNCHECKED = "Known leaks whose limit could not be checked"
_UNUSED = "Entries of known-leaks that cover nothing"
_UNSEEN = "Memory that no meter could see"
_UNREFUTED = "Earlier leaks that this run could not have seen"
_ON_VERDICTS = "Notes on verdicts"
FAILED_CONTROLS = "Controls that failed, which do not fail the run"
GRAVE = (
    _UNREAD,
    _OVER,
    _PEAK,
    _UNCHECKED,
    _ALSO_FAILED,
    *(_TOPICS[s] for s in _TOPICS if s in UNDECIDED | {"failed"}),
)
_ORDER = (
    *GRAVE,
    *(FAILED_CONTROLS, _UNREFUTED, _UNSEEN, _BLIND, _ON_VERDICTS, _UNUSED, _STOPPED),
    *_TOPICS.values(),
)


@dataclass(frozen=True, kw_only=True)
class Note:
    """One thing to know, said once for all the results that share it."""

    text: str
    where: str = ""
    log: str = ""  # of the first of them
    command: str = ""  # reruns the first of them
    libraries: tuple[str, ...] = ()


def tally(status: Status, number: int) -> str:
    name = LOOKS[status][1]
    return count(number, name) if status in ("leak", "known", "error") else f"{number:,} {name}"


def tallies(counts: Mapping[Status, int]) -> str:
    return ", ".join(tally(status, number) for status, number in counts.items())


def provenance(table: Table) -> list[str]:
    """When the results were measured, and at which commit; recorded ones by card and driver."""
    dates = defaultdict(set)
    commits: defaultdict[str, set[str]] = defaultdict(set)
    for result in (result for column in table.columns for result in column.results):
        if result.date == NO_DATE:
            continue
        source = "Recorded" if result.recorded else "Measured"
        if result.recorded and result.card:
            driver = result.seen.get(seen.KERNEL_MODULE, "not seen")
            source += f" on {result.card}, driver {driver},"
        source += f" by leakmatrix {result.release}" * (result.release != __version__)
        dates[source].add(result.date.date())
        commits[source] |= {short_commit(result.commit)} if result.commit else set()
    lines = []
    for source, days in sorted(dates.items()):
        when = f"on {min(days)}" if len(days) == 1 else f"from {min(days)} to {max(days)}"
        at = f" at commit {listed(sorted(commits[source]))}" if commits[source] else ""
        lines.append(one_line(f"{source} {when}{at}."))
    if quick := sum(e.outcome.quick and not e.is_control for _, e in table.entries):
        lines.append(
            f"{count(quick, 'result')} of a quick run, which can miss a small or late leak."
        )
    return lines


def when(table: Table) -> str:
    """The gist of `provenance`."""
    results = [r for column in table.columns for r in column.results if r.date != NO_DATE]
    if not results:
        return ""
    days = dict.fromkeys(f"{pick(r.date for r in results):%Y-%m-%d}" for pick in (min, max))
    releases = listed(sorted({result.release for result in results}, reverse=True))
    source = "Recorded" if table.recorded else "Measured"
    return f"{source} {' to '.join(days)} by leakmatrix {releases}"


def headline(table: Table) -> str:
    counts = table.counts
    if table.exit_code == ExitCode.OK:
        if "leak" in counts:
            return "No new leak in this run"  # but among the recorded results
        return "No new leak" if counts.keys() - {"passed", "skipped"} else "No test failed"
    if table.exit_code == ExitCode.LEAK:
        peaks = sum(e.outcome.over_peak_limit and not e.is_control for _, e in table.entries)
        found = {"new leak": counts.get("leak", 0), "failed test": counts.get("failed", 0) - peaks}
        said = [count(number, noun) for noun, number in found.items() if number]
        return listed(said + [f"{count(peaks, 'peak')} over the limit"] * bool(peaks))
    unsure: tuple[Status, ...] = ("error", "missing", "inconclusive")
    causes = [tally(status, counts[status]) for status in unsure if status in counts]
    if table.problems:
        causes.append(count(len(table.problems), "unreadable file"))
    if not table.measured:
        others = counts.keys() & MEASURED  # recorded results, or other tools' tests
        causes.append("no cell was measured afresh" if others else "nothing was measured")
    return f"Could not tell: {', '.join(causes)}"


def describe(entry: Entry) -> str:
    """An entry in one line."""
    outcome = entry.outcome
    name = "control: " * entry.is_control + entry.word
    parts = [", ".join(map(format_rate, outcome.findings)), outcome.reason]
    if entry.known:
        parts += [entry.known.exceeded or unchecked(entry) or "", entry.known.link or ""]
    said = "; ".join(part for part in parts if part)
    return f"{name}: {said}" if said else name


def unchecked(entry: Entry) -> str | None:
    why = entry.known and limits.unchecked(entry.outcome, entry.known.up_to)
    return f"its limit could not be checked: {why}" if why else None


def particulars(outcome: Outcome) -> list[str]:
    """What an outcome says beyond its verdict, a line for each."""
    lines = []
    for each in outcome.findings:
        process, holder = (
            each.process and f" in {each.process}",
            each.holder and f", held by {each.holder}",
        )
        lines += [f"{format_estimate(each)}{process or ''}{holder or ''}", *each.stack]
    if outcome.verdict == "clean" and outcome.reach:
        lines.append(f"would have seen, per step: {format_reach(outcome.reach)}")
    lines += [f"not seen: {name} ({why})" for name, why in outcome.unseen.items()]
    return [*lines, *outcome.notes, *["a quick run"] * outcome.quick]


def notes(table: Table, history: History) -> dict[str, list[Note]]:
    """The reasons behind everything that is neither clean nor a plain leak, by topic."""
    groups = defaultdict(list)
    causes: dict[str, str] = {}
    key_of = keys(history, table)
    for column, entry in table.entries:
        remarks = list(_remarks(entry))
        last = history.last.get(key_of.get(column, ""), {}).get(entry.outcome.scenario)
        if (
            last and last.findings and entry.status == "clean" and entry.is_counted
        ):  # a fix would have cleared it
            remarks.append((_UNREFUTED, f"it leaked {format_rate(last.findings[0])}"))
        for topic, text in remarks:
            if text not in causes:
                causes[text] = _cause(text, column, entry)
            groups[topic, causes[text]].append((column, entry, text))
    topics: dict[str, list[Note]] = {topic: [] for topic in _ORDER}
    topics[_UNREAD] = [Note(text=one_line(problem, 1000)) for problem in table.problems]
    topics[_UNUSED] = [Note(text=one_line(entry, 1000)) for entry in table.unused]
    for (topic, cause), told in groups.items():
        members = [(column, entry) for column, entry, _ in told]
        texts = {text for _, _, text in told}
        first = members[0][1]
        grave = topic in (*GRAVE, FAILED_CONTROLS) and first.status in UNDECIDED | {"failed"}
        note = Note(
            text=one_line(cause if len(texts) > 1 else texts.pop(), 1000),
            where=_where(members, topic != _BLIND, table),
            log=first.outcome.log if grave and first.status in ("error", "failed") else "",
            command=commands(first).get("rerun", "") if grave else "",
            libraries=tuple(dict.fromkeys(column.axes.library or "" for column, _ in members)),
        )
        topics[topic].append(note)
    return {topic: found for topic, found in topics.items() if found}


def _cause(text: str, column: Column, entry: Entry) -> str:
    """A remark without the names that differ between results which share its cause."""
    outcome, file = entry.outcome, PurePath(entry.outcome.file)
    names = {
        **dict.fromkeys((file.stem, file.name, outcome.file), "<file>"),
        **dict.fromkeys((outcome.scenario, outcome.scenario.rpartition("::")[2]), "<scenario>"),
        column.axes.id: "<cell>",
    }
    for name in sorted(names, key=len, reverse=True):
        if name and name in text:
            text = re.sub(rf"(?<![\w<]){re.escape(name)}(?![\w>])", names[name], text)
    return text


def _remarks(entry: Entry) -> Iterator[tuple[str, str]]:
    outcome = entry.outcome
    if entry.is_control:
        if entry.status == "error":
            yield FAILED_CONTROLS, outcome.reason or "no reason given"
        return
    if entry.result.foreign and entry.status == "skipped":
        return
    if outcome.over_peak_limit:
        yield _PEAK, outcome.reason
    elif entry.status == "inconclusive" and (why := unchecked(entry)):
        yield _UNCHECKED, "; ".join(filter(None, (why, outcome.reason)))
    elif entry.status in _TOPICS and entry.verdict != "leak":
        yield _TOPICS[entry.status], outcome.reason or "no reason given"
    if entry.known and entry.known.exceeded and entry.status == "leak":
        yield _OVER, entry.known.exceeded
    if entry.verdict == "leak" and outcome.reason and not outcome.over_peak_limit:
        yield _ALSO_FAILED, outcome.reason
    if entry.stopped_leaking:
        link = f" ({entry.link})" if entry.link else ""
        yield _STOPPED, f"clean now, so its known-leaks entry can be narrowed or removed{link}"
    yield from ((_UNSEEN, f"{name}: {why}") for name, why in outcome.unseen.items())
    yield from ((_ON_VERDICTS, note) for note in outcome.notes)
    failed = {proof.meter: proof.detail for proof in entry.result.proofs if not proof.ok}
    for meter, why in (failed | outcome.blind).items():
        yield _BLIND, f"{meter}: {why}"


def _where(members: list[tuple[Column, Entry]], with_scenarios: bool, table: Table) -> str:
    cells = dict.fromkeys(
        column.name + (" (recorded)" if entry.result.recorded and not table.recorded else "")
        for column, entry in members
    )
    scenarios = dict.fromkeys(entry.outcome.scenario for _, entry in members)
    scenarios.pop(WHOLE_CELL, None)
    place = listed(list(cells), 30)
    return one_line(
        f"{listed(list(scenarios))} in {place}" if scenarios and with_scenarios else place, 4000
    )
