"""Results as JUnit XML. Only `clean` and `passed` are passes.

Properties carry each result whole, so that `junit_reader` gets the same verdicts back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
from junitparser import Error, Failure, JUnitXml, Properties, Property, Skipped, TestCase, TestSuite

from leakmatrix.reports.hints import Neighbours, commands
from leakmatrix.reports.notes import describe, particulars
from leakmatrix.results.junit_reader import HEADER, OUTCOME, PROBLEMS
from leakmatrix.results.merge import NO_DATE, entries_of
from leakmatrix.results.status import FAILING, UNDECIDED
from leakmatrix.results.store import RESULT, CellResult
from leakmatrix.results.table import Entry, Table
from leakmatrix.text import printable


def cell_xml(result: CellResult) -> bytes:
    return _document([_suite(result.cell.id, entries_of(result))])


def table_xml(table: Table) -> bytes:
    suites = []
    neighbours = Neighbours(table.columns)
    for column in table.columns:
        by_result = defaultdict(list)
        for entry in column.entries.values():
            by_result[id(entry.result)].append(entry)
        suites += [_suite(column.name, entries, neighbours) for entries in by_result.values()]
    if table.problems:
        suites.append(_problems(table.problems))
    return _document(suites)


def _document(suites: Iterable[TestSuite]) -> bytes:
    document = JUnitXml("leakmatrix")
    document.extend(suites)  # `+=` would fuse suites that look alike, and in quadratic time
    document.update_statistics()
    body: bytes = document.tostring()
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + body + b"\n"


def _text(json: bytes) -> str:
    text = json.decode().rstrip()
    return text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")  # not allowed in XML


def _suite(name: str, entries: Sequence[Entry], neighbours: Neighbours | None = None) -> TestSuite:
    result = replace(entries[0].result, outcomes=(), inputs={}, imports={})
    suite = TestSuite(printable(name + " (recorded)" * result.recorded))
    if result.date != NO_DATE:
        suite.timestamp = result.date.isoformat(timespec="seconds")
    suite.add_property(HEADER, _text(RESULT.encode(result)))
    suite.extend(_case(entry, name, neighbours) for entry in entries)
    return suite


def _case(entry: Entry, cell: str, neighbours: Neighbours | None) -> TestCase:
    outcome = entry.outcome
    # Jenkins takes all before a class name's last dot for a package.
    parts = filter(None, (entry.result.cell.library, cell))
    name, classname = outcome.scenario, ".".join(part.replace(".", "_") for part in parts)
    if entry.result.foreign:
        name, classname = name.removeprefix(f"{outcome.file}::"), outcome.file
    case = TestCase(printable(name), printable(classname), outcome.seconds)
    leaking = {finding.meter for finding in outcome.findings}
    curves = tuple(curve for curve in outcome.curves if curve.meter in leaking)
    properties = Properties()
    stored = msgspec.json.encode(replace(outcome, log="", curves=curves))
    properties.add_property(Property(OUTCOME, _text(stored)))
    case.append(properties)
    if entry.status not in ("clean", "passed"):
        kind: type[Failure | Error | Skipped] = Skipped  # as pytest writes an expected failure
        if not entry.is_control and entry.status in FAILING | UNDECIDED:
            kind = Failure if entry.status in FAILING else Error
        child = kind(printable(describe(entry)), entry.verdict)
        if kind is not Skipped:  # many readers show the text, and not the message
            lines = [describe(entry), *particulars(outcome), *commands(entry, neighbours).values()]
            child.text = printable("\n".join(lines))
        case.append(child)
    elif remarks := [line for line in particulars(outcome) if outcome.unseen or outcome.quick]:
        case.system_err = printable("\n".join(remarks))
    if outcome.log:
        case.system_out = printable(outcome.log)
    return case


def _problems(problems: Sequence[str]) -> TestSuite:
    suite = TestSuite("files that could not be read")
    suite.add_property(PROBLEMS, "true")
    for problem in map(printable, problems):
        case = TestCase(problem, "leakmatrix")
        case.append(Error(problem, "error"))
        suite.append(case)
    return suite
