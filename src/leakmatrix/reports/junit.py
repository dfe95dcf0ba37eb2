"""Results as JUnit XML. Only `clean` and `passed` are passes.

Properties carry each result whole, so that `junit_reader` gets the same verdicts back. The elements
are written as text, since a tree of 50,000 cases takes seconds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

import msgspec

from leakmatrix.reports.hints import Hints
from leakmatrix.reports.notes import describe, particulars
from leakmatrix.results.junit_reader import HEADER, OUTCOME, PROBLEMS
from leakmatrix.results.merge import NO_DATE, entries_of
from leakmatrix.results.status import FAILING, UNDECIDED
from leakmatrix.results.store import RESULT, CellResult
from leakmatrix.results.table import Entry, Table
from leakmatrix.text import printable

_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Case(NamedTuple):
    xml: str
    kind: str  # the child that says why it is no pass, or ""
    seconds: float = 0


_Suite = tuple[dict[str, str], dict[str, str], list[_Case]]  # attributes, properties and cases


def cell_xml(result: CellResult) -> bytes:
    return _document([_suite(result.cell.id, entries_of(result), Hints())])


def table_xml(table: Table, hints: Hints | None = None) -> bytes:
    suites = []
    hints = hints or Hints(table.columns)
    for column in table.columns:
        by_result = defaultdict(list)
        for entry in column.entries.values():
            by_result[id(entry.result)].append(entry)
        suites += [_suite(column.name, entries, hints) for entries in by_result.values()]
    if table.problems:
        cases = [
            _Case(_tag("testcase", error, name=text, classname="leakmatrix"), "error")
            for text in map(printable, table.problems)
            if (error := _tag("error", message=text, type="error"))
        ]
        suites.append(({"name": "files that could not be read"}, {PROBLEMS: "true"}, cases))
    return _document(suites)


def _tag(tag: str, xml: str = "", /, **attributes: str) -> str:
    said = "".join([f" {name}={quoteattr(value)}" for name, value in attributes.items()])
    return f"<{tag}{said}>{xml}</{tag}>" if xml else f"<{tag}{said} />"


def _properties(values: Mapping[str, str]) -> str:
    each = [f"<property name={quoteattr(k)} value={quoteattr(v)} />" for k, v in values.items()]
    return f"<properties>{''.join(each)}</properties>"


def _totals(cases: Sequence[_Case]) -> dict[str, str]:
    kinds = Counter(case.kind for case in cases)
    totals = {"tests": len(cases), **{name: kinds[kind] for name, kind in _TOTALS.items()}}
    return {k: str(v) for k, v in totals.items()} | {"time": f"{sum(c.seconds for c in cases):.3f}"}


def _document(suites: Iterable[_Suite]) -> bytes:
    parts, every = [], []
    for attributes, properties, cases in suites:
        xml = "".join([_properties(properties), *(case.xml for case in cases)])
        parts.append(_tag("testsuite", xml, **attributes, **_totals(cases)))
        every += cases
    body = _tag("testsuites", "".join(parts), name="leakmatrix", **_totals(every))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'.encode()


def _text(json: bytes) -> str:
    text = json.decode().rstrip()
    return text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")  # not allowed in XML


def _suite(name: str, entries: Sequence[Entry], hints: Hints) -> _Suite:
    result = replace(entries[0].result, outcomes=(), inputs={}, imports={})
    attributes = {"name": printable(name + " (recorded)" * result.recorded)}
    if result.date != NO_DATE:
        attributes["timestamp"] = result.date.isoformat(timespec="seconds")
    # Jenkins takes all before a class name's last dot for a package.
    package = ".".join(part.replace(".", "_") for part in (result.cell.library, name) if part)
    cases = [_case(entry, printable(package), hints) for entry in entries]
    return attributes, {HEADER: _text(RESULT.encode(result))}, cases


def _case(entry: Entry, classname: str, hints: Hints) -> _Case:
    outcome, name, kind = entry.outcome, entry.outcome.scenario, ""
    if entry.result.foreign:
        name, classname = name.removeprefix(f"{outcome.file}::"), printable(outcome.file)
    leaking = {finding.meter for finding in outcome.findings}
    fields = vars(outcome) | {
        "log": "",
        "curves": [c for c in outcome.curves if c.meter in leaking],
    }
    stored = {key: value for key, value in fields.items() if value or key == "scenario"}
    peaks = {printable(f"peak.{meter}"): str(size) for meter, size in outcome.peaks.items()}
    xml = _properties({OUTCOME: _text(msgspec.json.encode(stored)), **peaks})
    if entry.status not in ("clean", "passed"):
        kind, said, lines = "skipped", describe(entry), []  # as pytest writes an expected failure
        if not entry.is_control and entry.status in FAILING | UNDECIDED:
            kind = "failure" if entry.status in FAILING else "error"
            # Many readers show the text, and not the message.
            lines = [said, *particulars(outcome), *hints.commands(entry).values()]
        xml += _tag(kind, _lines(*lines), message=printable(said), type=entry.verdict)
    elif (outcome.unseen or outcome.quick) and (remarks := particulars(outcome)):
        xml += _tag("system-err", _lines(*remarks))
    if outcome.log:
        xml += _tag("system-out", _lines(outcome.log))
    xml = _tag(
        "testcase", xml, name=printable(name), classname=classname, time=str(outcome.seconds)
    )
    return _Case(xml, kind, outcome.seconds)


def _lines(*lines: str) -> str:
    return escape(printable("\n".join(lines)))
