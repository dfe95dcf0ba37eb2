"""JUnit XML -> results: leakmatrix's own as they were written, any other tool's case by case."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import msgspec

from leakmatrix.errors import LeakmatrixError
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Outcome, Verdict
from leakmatrix.results.merge import NO_DATE
from leakmatrix.results.store import RESULT, CellResult, Foreign
from leakmatrix.stored import Fields
from leakmatrix.text import one_line, printable

# The names of our own properties.
HEADER = "leakmatrix.result"  # a suite's CellResult, less its outcomes
OUTCOME = "leakmatrix.outcome"  # a case's Outcome, less its log and the curves of quiet meters
PROBLEMS = "leakmatrix.problems"  # marks the suite that names the files that could not be read

_LOG = 8000  # characters kept of a foreign case's output
_CHILDREN: dict[str, Verdict] = {"error": "error", "failure": "leak", "skipped": "skipped"}
# What some tools write in a `status` or `result` attribute, and not as a child.
_WORDS: dict[str, Verdict] = {
    **dict.fromkeys(("error", "errored", "aborted", "broken", "crashed", "timeout"), "error"),
    **dict.fromkeys(("fail", "failed", "failure"), "leak"),
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed", "ignored"), "skipped"),
    **dict.fromkeys(("pending", "todo", "blocked"), "skipped"),
}


class Problem(NamedTuple):
    """A file that is of no use, in whole or in part."""

    path: Path
    cause: str

    @property
    def text(self) -> str:
        return f"{self.path}: {self.cause}"


def read_junit(root: Element, path: Path) -> Iterator[CellResult | Problem]:
    """The results in a file, and the problems that it names."""
    if root.tag not in ("testsuites", "testsuite"):
        raise LeakmatrixError(f"it is not JUnit XML: its root is <{root.tag}>")
    if root.find(".//testcase") is None:
        raise LeakmatrixError("it holds no test case")
    cases: list[tuple[Element, Element]] = []
    for parent in root.iter():
        own = parent.findall("testcase")
        properties = _properties(parent) if own else {}
        if PROBLEMS in properties:
            names = (case.get("name", "").partition(": ") for case in own)  # as `text` wrote them
            yield from (Problem(Path(file), cause) for file, _, cause in names)
        elif HEADER in properties:
            yield _own_result(properties, own)
        else:
            cases += [(parent, case) for case in own]
        if parent.tag in ("testsuites", "testsuite"):
            for fault in (child for child in parent if child.tag in ("error", "failure")):
                message = one_line(fault.get("message") or fault.text or "no message")
                yield Problem(path, f"a suite failed outside its cases: {message}")
    if cases:
        yield _foreign_result(cases, path)


def _properties(element: Element) -> dict[str, str]:
    found = (child for holder in element.findall("properties") for child in holder)
    return {child.get("name", ""): child.get("value", "") for child in found}


def _own_result(properties: dict[str, str], cases: list[Element]) -> CellResult:
    try:
        header = msgspec.json.decode(properties[HEADER], type=Fields)
        outcomes = [
            msgspec.json.decode(_properties(case).get(OUTCOME, ""), type=Fields)
            | {"log": case.findtext("system-out", "")}
            for case in cases
        ]
    except (msgspec.DecodeError, RecursionError) as error:
        raise LeakmatrixError(f"its leakmatrix properties are damaged: {error}") from error
    fields = header | {"outcomes": outcomes, "junit": properties}
    return RESULT.convert(fields, f"its property {HEADER}")


def _foreign_result(cases: list[tuple[Element, Element]], path: Path) -> CellResult:
    outcomes = []
    seen: Counter[str] = Counter()
    for suite, case in cases:
        outcome = _outcome(suite, case)
        name = outcome.scenario
        while seen[name]:  # every case counts, whatever its name
            seen[outcome.scenario] += 1
            name = f"{outcome.scenario} ({seen[outcome.scenario]})"
        seen[name] += 1
        outcomes.append(replace(outcome, scenario=name))
    foreign = Foreign(
        name=printable(path.name),
        folder=printable(path.resolve().parent.name),
        place=place_of(path),
        digest=hashlib.sha256(msgspec.json.encode(outcomes)).hexdigest()[:16],
    )
    cell = Axes(id=foreign.name)
    return CellResult(cell=cell, date=NO_DATE, outcomes=tuple(outcomes), foreign=foreign)


def place_of(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def _outcome(suite: Element, case: Element) -> Outcome:
    name, classname = case.get("name") or "(no name)", case.get("classname", "")
    marks = [child for tag in _CHILDREN for child in case.findall(tag)]
    words = [w for key in ("status", "result") if (w := case.get(key, "").lower()) in _WORDS]
    verdict: Verdict = "clean"
    reason = ""
    if marks:
        verdict = _CHILDREN[marks[0].tag]
        reason = one_line(marks[0].get("message") or marks[0].text or "")
    elif words:
        verdict, reason = _WORDS[words[0]], words[0]
    elif not (case.get("name") or classname):  # pytest's trace of a test that was interrupted
        verdict, reason = "error", "a case with no name and no outcome: the tests were cut short"
    elif flakes := sum(child.tag.startswith("flaky") for child in case):
        reason = f"flaky: passed on try {flakes + 1}"
    log = [mark.text or "" for mark in marks] + _output(case)
    if verdict in ("error", "leak") and not any(text.strip() for text in log):
        log = _output(suite) if len(suite) <= 100 else []  # Bazel keeps the log there
    return Outcome(
        scenario=f"{classname}::{name}" if classname not in ("", name) else name,
        verdict=verdict,
        file=classname,
        reason=reason,
        seconds=_seconds(case.get("time", "")),
        log="\n".join(text.strip() for text in log if text.strip())[-_LOG:],
    )


def _output(element: Element) -> list[str]:
    return [element.findtext(tag, "")[-_LOG:] for tag in ("system-out", "system-err")]


def _seconds(text: str) -> float:
    try:
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0
