"""Go packages. A step is one run of one test under -test.count; go_steps.go marks its end."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from leakmatrix.model.records import Outcome
from leakmatrix.probe.suites.base import Entry
from leakmatrix.probe.suites.native import (
    REPEATS,
    Call,
    NativeSuite,
    Unlisted,
    brief,
    is_static,
    not_built,
)

MARKER = "TestLeakmatrixSteps"
# The overlay adds the marker to each package, in a file that sorts first. A package that does not
# compile leaves its log, and costs only its own row.
_COMPILE = """\
out=$PWD/{out}; mkdir -p "$out"; pattern={path}
if [ -d {folder} ]; then cd {folder}; pattern={within}; fi
go list -e -f '{{{{if or .TestGoFiles .XTestGoFiles .Error}}}}{{{{or .Name "x"}}}} \
{{{{.ImportPath}}}} {{{{.Dir}}}}{{{{end}}}}' "$pattern" >"$out/packages"
n=0
while read -r name package folder; do
  n=$((n + 1))
  case $package in _/*) package=./$(realpath --relative-to=. "$folder");; esac
  printf %s {marker} | sed "s/^package steps$/package $name/" >"$out/$n.go"
  printf '{{"Replace": {{"%s/0leakmatrix_test.go": "%s"}}}}' "$folder" "$out/$n.go" >"$out/$n.json"
  go test -c -vet=off -overlay "$out/$n.json" -o "$out/$n.test" "$package" </dev/null \
>"$out/$n.log" 2>&1 || true
done <"$out/packages"
"""


def _products(path: str) -> str:
    return f".leakmatrix-go-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"


class GoTest(NativeSuite):
    @staticmethod
    def after_build(path: str) -> str:
        """`path` is a folder, which may end in `/...`, or an import path."""
        folder = path.removesuffix("...") or "."
        words = {
            "out": _products(path),
            "path": path,
            "folder": f"./{folder}",
            "within": "./..." if path.endswith("...") else ".",
            "marker": Path(__file__).with_name("go_steps.go").read_text(),
        }
        return _COMPILE.format_map({name: shlex.quote(text) for name, text in words.items()})

    def tests(self) -> Iterator[Entry]:
        built = self.built
        products = Path(built.folder, _products(os.path.relpath(built.path, built.folder)))
        lines = filter(None, (products / "packages").read_text().splitlines())
        for number, line in enumerate(lines, 1):
            _, package, folder = line.split(" ", 2)
            try:
                if not (binary := products / f"{number}.test").exists():
                    log = (products / f"{number}.log").read_text(errors="replace")
                    raise Unlisted(not_built(log), log)
                if not f"{folder}/".startswith(f"{built.tree}/"):  # so no change could show
                    raise Unlisted("this package is not one of the project's own")
                place = os.path.relpath(folder, built.folder)
                qualifier = f"{place}::" * (built.path.endswith("...") and place != ".")
                yield from self._tests_of(Call([str(binary)], self.writable(folder)), qualifier)
            except Unlisted as failure:
                yield failure.entry(package)

    def _tests_of(self, call: Call, qualifier: str) -> Iterator[Entry]:
        listing = call.plus("-test.list=^Test").output(self.job.timeout)
        if MARKER not in (names := re.findall(r"(?m)^Test\w*$", listing)):
            raise Unlisted(f"its TestMain ends before the tests: {brief(listing)}", listing)
        binary = call.arguments[0]
        hides_malloc = is_static(binary) and b"._Cfunc_" in Path(binary).read_bytes()
        for name in (name for name in names if name != MARKER):
            flags = [f"-test.run=^({MARKER}|{name})$", f"-test.count={REPEATS}", "-test.failfast"]
            command = call.plus(*flags, "-test.v").command
            entry = {"scenario": qualifier + name, "command": command, "own_heap": True}
            yield {**entry, "hides_malloc": hides_malloc}

    def reviewed(self, outcome: Outcome) -> Outcome:
        test = re.escape(outcome.scenario.rpartition("::")[2])
        runs = re.split(rf"(?m)^=== RUN +{MARKER}\n--- PASS: {MARKER} .*\n", outcome.log)
        log = runs[-1]
        said = re.search(r"(?m)^(panic: |fatal error: |SIG[A-Z]+: ).*", log)
        said = said or [None, *re.finditer(r"(?m)^ +\S+\.go:\d+: .*\n(?: {8}.*\n)*", log)][-1]
        words = f": {brief(said[0])}" if said else ""
        if outcome.verdict == "error" and (said or "--- FAIL: " in log):
            again = " when it was repeated" * bool(re.search(rf"--- PASS: {test} ", outcome.log))
            if "timed out" not in outcome.reason and "limit" not in outcome.reason:
                outcome = replace(outcome, reason=f"the test failed{again}{words}")
        elif outcome.verdict in ("clean", "inconclusive"):
            parts = set(re.findall(rf"--- (\w+): {test}/", log))
            if parts == {"SKIP"} or re.search(rf"--- SKIP: {test} ", log):
                reason = f"the test skips itself{words}"
                outcome = replace(outcome, verdict="skipped", reason=reason, reach={})
            elif self.entry(outcome.scenario)["hides_malloc"]:
                blind = {"heap": "the program is static, so that of its C code cannot be read"}
                outcome = replace(outcome, blind=blind).undecided_as_blind()
        return replace(outcome, log=log)
