"""Results as JUnit XML. Only `clean` and `passed` are passes.

Properties carry each result whole, so that `junit_reader` gets the same verdicts back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from junitparser import Error, Failure, JUnitXml, Properties, Property, Skipped, TestCase, TestSuite

from leakmatrix.reports.hints import Neighbours, commands
from leakmatrix.reports.notes import describe, particulars
from leakmatrix.results.merge import NO_DATE, entries_of
from leakmatrix.results.status import FAILING, UNDECIDED
from leakmatrix.results.store import CellResult
from leakmatrix.results.table import Entry, Run, Table
from leakmatrix.text import printable

RESULT = "leakmatrix.result"  # a suite's CellResult, less its outcomes
FOREIGN = "leakmatrix.foreign"  # the file that a suite of foreign cases came from
MISSING = "leakmatrix.missing"  # marks a suite whose not-run cases were required
BESIDE = "leakmatrix.beside"  # marks a suite that was shown, and set no exit code
PROBLEMS = "leakmatrix.problems"  # marks the suite that names the files that could not be read
OUTCOME = "leakmatrix.outcome"  # a case's Outcome, less its log and the curves of quiet meters


def cell_xml(result: CellResult) -> bytes:
    run = Run(result=result)
    return _document([_suite(result.cell.id, run, entries_of(run))])


def table_xml(table: Table) -> bytes:
    suites = []
    beside = Neighbours(table.columns)
    for column in table.columns:
        by_run = defaultdict(list)
        for entry in column.entries.values():
            by_run[entry.run].append(entry)
        suites += [_suite(column.name, run, entries, beside) for run, entries in by_run.items()]
    if table.problems:
        suites.append(_problems(table.problems))
    return _document(suites)


def is_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b'<testsuites name="leakmatrix"' in file.read(200)
    return False


def _document(suites: Iterable[TestSuite]) -> bytes:
    document = JUnitXml("leakmatrix")
    document.extend(suites)  # `+=` would fuse suites that look alike, and in quadratic time
    document.update_statistics()
    body: bytes = document.tostring()
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + body + b"\n"


def _json(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")  # not allowed in XML


def _suite(
    name: str, run: Run, entries: Sequence[Entry], beside: Neighbours | None = None
) -> TestSuite:
    suite = TestSuite(printable(name + (" (recorded)" if run.result.recorded else "")))
    if run.result.date != NO_DATE:
        suite.timestamp = run.result.date.isoformat(timespec="seconds")
    suite.add_property(RESULT, _json(replace(run.result, outcomes=(), inputs={}, imports={})))
    if run.foreign:
        suite.add_property(FOREIGN, _json(run.foreign))
    if any(entry.status == "missing" for entry in entries):
        suite.add_property(MISSING, "true")
    if run.beside:
        suite.add_property(BESIDE, "true")
    suite.extend(_case(entry, name, beside) for entry in entries)
    return suite


def _case(entry: Entry, cell: str, beside: Neighbours | None) -> TestCase:
    outcome = entry.outcome
    # Jenkins takes all before a class name's last dot for a package.
    parts = filter(None, (entry.run.result.cell.library, cell))
    name, classname = outcome.scenario, ".".join(part.replace(".", "_") for part in parts)
    if entry.run.foreign:
        name, classname = name.removeprefix(f"{outcome.file}::"), outcome.file
    case = TestCase(printable(name), printable(classname), outcome.seconds)
    leaking = {finding.meter for finding in outcome.findings}
    curves = tuple(curve for curve in outcome.curves if curve.meter in leaking)
    properties = Properties()
    properties.add_property(Property(OUTCOME, _json(replace(outcome, log="", curves=curves))))
    case.append(properties)
    if entry.status not in ("clean", "passed"):
        kind: type[Failure | Error | Skipped] = Skipped  # as pytest writes an expected failure
        if not entry.is_control and entry.status in FAILING | UNDECIDED:
            kind = Failure if entry.status in FAILING else Error
        child = kind(printable(describe(entry)), entry.verdict)
        if kind is not Skipped:  # many readers show the text, and not the message
            lines = [describe(entry), *particulars(outcome), *commands(entry, beside).values()]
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
