"""A CTest build folder. A GoogleTest binary gives its tests; any other entry is a program."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from leakmatrix.model.records import Outcome
from leakmatrix.probe.suites import gtest
from leakmatrix.probe.suites.base import Entry
from leakmatrix.probe.suites.native import Call, Unlisted

_LEAVE_OUT = "To leave it out, list each GoogleTest binary as `kind: gtest`"
# What ENVIRONMENT_MODIFICATION can do: the parts of the new value, and what joins them.
_CHANGES = {
    "set": ("{new}", ""),
    "unset": ("", ""),
    **{
        f"{kind}_{end}": (order, between)
        for kind, between in (("string", ""), ("path_list", ":"), ("cmake_list", ";"))
        for end, order in (("append", "{old}\0{new}"), ("prepend", "{new}\0{old}"))
    },
}


class Test(NamedTuple):
    name: str
    call: Call
    properties: dict[str, Any]

    def fixtures(self, role: str) -> set[str]:
        return set(self.properties.get(f"FIXTURES_{role}", ()))


class CTest(gtest.GoogleTest):
    _clean_up: Sequence[Call] = ()

    @staticmethod
    def after_build(path: str) -> str:
        """Tests that are discovered late are written into the folder, which is read-only later."""
        return f"(cd {shlex.quote(path)} && ctest -N) >/dev/null 2>&1 || true"

    def tests(self) -> Iterator[Entry]:
        tests = self._listed()
        needed = {fixture for test in tests for fixture in test.fixtures("REQUIRED")}
        self.can_be_split = not needed
        self._clean_up = [test.call for test in tests if test.fixtures("CLEANUP") & needed]
        broken: dict[str, Unlisted] = {}
        for test in (test for test in tests if test.fixtures("SETUP") & needed):
            try:
                test.call.output(self.job.timeout)
            except Unlisted as failure:
                why = Unlisted(f"its fixture {test.name} failed: {failure}", failure.log)
                broken.update(dict.fromkeys(test.fixtures("SETUP"), why))
        found = [(test.name, entry) for test in tests for entry in self._entries_of(test, broken)]
        counts = Counter(entry["scenario"] for _, entry in found)
        for name, entry in found:
            whose = f"{entry.get('binary', name)}::" * (counts[entry["scenario"]] > 1)
            yield {**entry, "scenario": whose + entry["scenario"]}

    def close(self) -> None:
        for call in self._clean_up:
            with contextlib.suppress(Unlisted):
                call.output(self.job.timeout)

    def _listed(self) -> list[Test]:
        folder = Path(self.built.path)
        if not (folder / "CTestTestfile.cmake").is_file():
            raise Unlisted(
                f"{os.path.relpath(folder, self.built.folder)} has no CTestTestfile.cmake: name "
                "the build folder, and switch the project's tests on",
                self.built.log,
            )
        ctest = "ctest"
        with contextlib.suppress(OSError):  # the build's own need not be on the cell's PATH
            cache = (folder / "CMakeCache.txt").read_text(errors="replace")
            named = re.findall(r"CMAKE_CTEST_COMMAND:\w+=(.+)", cache)
            ctest = next(filter(os.path.exists, named), ctest)
        # From a folder of our own, since ctest writes its logs where it starts.
        Path(self.scratch, "CTestTestfile.cmake").write_text(f"subdirs([=[{folder}]=])\n")
        text = Call([ctest, "--show-only=json-v1"], self.scratch).output(self.job.timeout)
        if not (start := re.search(r"(?m)^\{$", text)):
            raise Unlisted("ctest cannot list its tests as JSON: that needs CMake 3.14", text)
        listing, _ = json.JSONDecoder().raw_decode(text, start.start())
        return [self._test(each) for each in listing["tests"]]

    def _test(self, listed: dict[str, Any]) -> Test:
        properties = {each["name"]: each["value"] for each in listed.get("properties", ())}
        variables = dict(pair.partition("=")[::2] for pair in properties.get("ENVIRONMENT", ()))
        for change in properties.get("ENVIRONMENT_MODIFICATION", ()):
            name, _, rest = change.partition("=")
            how, _, new = rest.partition(":")
            parts, between = _CHANGES.get(how, ("{old}", ""))
            parts = parts.format(old=variables.get(name, os.environ.get(name, "")), new=new)
            variables[name] = between.join(filter(None, parts.split("\0")))
        call = Call(
            [self.writable(word) for word in listed.get("command", ())],
            self.writable(properties.get("WORKING_DIRECTORY", self.built.path)),
            {name: self.writable(value) for name, value in variables.items()},
        )
        return Test(listed["name"], call, properties)

    def _entries_of(self, test: Test, broken: dict[str, Unlisted]) -> list[Entry]:
        name, call, properties = test
        if properties.get("DISABLED"):
            return [{"scenario": name, "skipped": "the test is disabled"}]
        if properties.get("WILL_FAIL"):
            return [{"scenario": name, "skipped": "the test fails, as it is expected to"}]
        if test.fixtures("SETUP") or test.fixtures("CLEANUP"):
            return []
        try:
            if failed := test.fixtures("REQUIRED") & broken.keys():
                raise broken[min(failed)]
            if not call.arguments:
                raise Unlisted("its program was not built", self.built.log)
            if not gtest.is_gtest(call.arguments[0]):
                entry = {"scenario": name, "command": call.command, "program": True}
                return [{**entry, "skips": properties.get("SKIP_RETURN_CODE")}]
            # gtest_discover_tests makes an entry of each test. Its name may hold an address.
            if one := re.search(r"\0--gtest_filter=([\w/.]+)(\0|$)", "\0".join(call.arguments)):
                binary = os.path.basename(call.arguments[0])
                return [{**gtest.entry_for(call, one[1]), "binary": binary}]
            return list(gtest.tests_of(call, self.job.timeout))
        except Unlisted as failure:
            return [failure.entry(name)]

    def reviewed(self, outcome: Outcome) -> Outcome:
        entry = self.entry(outcome.scenario)
        if entry.get("program") and outcome.verdict == "inconclusive":
            return replace(outcome, reason=f"{outcome.reason}. {_LEAVE_OUT}")
        code = entry.get("skips")
        if outcome.verdict == "error" and re.search(rf"exited with {code}\b", outcome.reason):
            return replace(outcome, verdict="skipped", reason="the test skips itself")
        return super().reviewed(outcome)
