"""A GoogleTest binary. A step is one repeat of one test; native/gtest.c marks its end."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from leakmatrix.model.records import Outcome
from leakmatrix.probe.process.subject import python_command
from leakmatrix.probe.suites.base import Entry
from leakmatrix.probe.suites.native import REPEATS, Call, NativeSuite, Unlisted, brief, is_static

REPORT = "xml:/proc/leakmatrix-step"  # as native/gtest.c expects it. No such file can be made
# Its own help, where it is linked in, or else what every TEST calls.
_SIGNS = re.compile(rb"gtest_list_tests|MakeAndRegisterTestInfo")
_LISTED = re.compile(r"(?m)^(\w[^#\n]*?\.)(?:  #.*)?\n((?:  \S.*\n)+)")
_MESSAGE = re.compile(r"(?m)^(?:.*/)?(.+): (Failure|Skipped)\n((?:(?!\[|.*: Skipped$).*\n)*)")


class GoogleTest(NativeSuite):
    def tests(self) -> Iterator[Entry]:
        built = self.built
        if not os.path.isfile(built.path):
            is_folder = os.path.isdir(built.path)
            what = "is a folder, not a binary: try `kind: ctest`" if is_folder else "was not built"
            raise Unlisted(f"{os.path.relpath(built.path, built.folder)} {what}", built.log)
        binary, folder = self.writable(built.path), self.writable(built.folder)
        if built.tree and built.path.startswith(f"{built.folder}/"):
            # Some tests expect to start in their binary's folder, and others in the project's.
            _link_missing(folder, folder := os.path.dirname(binary))
        return tests_of(Call([binary], folder), self.job.timeout)

    def reviewed(self, outcome: Outcome) -> Outcome:
        log = "".join(outcome.log.rpartition("Repeating all tests")[1:]) or outcome.log
        said = {kind: (place, brief(text)) for place, kind, text in _MESSAGE.findall(log)[::-1]}
        if "Failure" in said and outcome.verdict != "leak":
            # The report does not tell of a failure outside the test.
            reason = (
                outcome.reason if outcome.verdict == "error" else "its set-up or tear-down failed"
            )
            reason = ": ".join([reason, *said["Failure"]])
            outcome = replace(outcome, verdict="error", reason=reason, reach={})
        elif "Skipped" in said and outcome.verdict == "skipped":
            outcome = replace(outcome, reason=said["Skipped"][1] or outcome.reason)
        return replace(outcome, log=log)


def is_gtest(binary: str) -> bool:
    try:
        with open(binary, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:4] == b"\x7fELF" and _SIGNS.search(data) is not None
    except (OSError, ValueError):
        return False


def tests_of(call: Call, seconds: float) -> Iterator[Entry]:
    """Those that the call's own filter selects."""
    listing = call.plus("--gtest_list_tests", GTEST_COLOR="no").output(seconds)
    if ran := re.findall(r"(?m)^\[ RUN      \] (.+)$", listing):  # its main drops the arguments
        return (entry_for(call, name, by_arguments=False) for name in dict.fromkeys(ran))
    names = [
        suite + line[2:].partition("  # ")[0]
        for suite, lines in _LISTED.findall(listing)
        for line in lines.splitlines()
    ]
    if not names:
        raise Unlisted("it lists no tests: is it GoogleTest's, and does its filter match?", listing)
    return (entry_for(call, name) for name in names)


def entry_for(call: Call, name: str, by_arguments: bool = True) -> Entry:
    if re.search(r"(^|[./])DISABLED_", name):
        return {"scenario": name, "skipped": "the test is disabled"}
    if is_static(call.arguments[0]):
        call = call._replace(arguments=python_command("suites.gtest_static", *call.arguments))
    # `:` and `-` are a filter's own signs.
    flags = {"filter": re.sub("[:-]", "?", name), "repeat": str(REPEATS), "output": REPORT}
    if by_arguments:  # unlike variables, they do not reach a binary that the test starts
        call = call.plus(*(f"--gtest_{flag}={value}" for flag, value in flags.items()))
    else:
        call = call.plus(**{f"GTEST_{flag.upper()}": value for flag, value in flags.items()})
    return {"scenario": name, "command": call.plus(GTEST_BRIEF="1").command}


def _link_missing(source: str, target: str) -> None:
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(target, name)
        if not os.path.lexists(new):
            os.symlink(old, new)
        elif os.path.isdir(old) and os.path.isdir(new) and not os.path.islink(new):
            _link_missing(old, new)
