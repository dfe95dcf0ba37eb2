"""The command in real repositories. Most tests read the leaks off the sources, to be quick."""

import json
import re
import shlex
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from compare import library
from compare.library import SOURCE, commit, scenario, source
from trees import git, write

from leakmatrix import cli
from leakmatrix.commands import compare
from leakmatrix.compare import kept
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.runners import fingerprint
from leakmatrix.runners.files import scenario_files


class Reader:
    """Stands in for `measure`. A release N of a dependency leaks N bytes."""

    def __init__(self, top):
        self.top, self.calls, self.noise, self.device = top, [], [], "one"

    def __call__(self, cell, runner, *, base, options, **_):
        side = "branch" if base.is_relative_to(self.top) else "base"
        self.calls.append((side, "quick" if options.quick else "full"))
        origin = cell.packages[0].source if cell.packages else None
        code = (origin.path / SOURCE).read_text() if hasattr(origin, "path") else ""
        if "no build" in code:
            return self.result(cell, [Outcome(WHOLE_CELL, "error", reason="no build")], None)
        factor = self.noise.pop(0) if self.noise else 1
        outcomes = [
            self.outcome(file, code, int(getattr(origin, "version", 0)), factor, base, options)
            for entry in cell.scenarios
            for file in scenario_files(entry)
            if options.scenarios is None or str(file.relative_to(base)) in options.scenarios
        ]
        return self.result(cell, outcomes, Identity(device=self.device))

    def outcome(self, file, code, size, factor, base, options):
        named = {"scenario": file.stem, "file": str(file.relative_to(base)), "quick": options.quick}
        text = file.read_text()
        for called in re.findall(r"tiny\.(\w+)\(", text):
            if not (body := re.search(rf"def {called}\(\):\n(.*)", code)):
                return Outcome(verdict="error", reason=f"no {called}", **named)
            text += body[1]
        rate = factor * (size + sum(map(int, re.findall(r"bytes\((\d+)\)", text))))
        if "skip" in text:
            return Outcome(verdict="skipped", reason="skip", **named)
        if not rate:
            return Outcome(verdict="clean", reach={"heap": 2}, steps=20_000, **named)
        findings = (Finding("heap", rate, "bytes", rate, rate),)
        return Outcome(
            verdict="leak", findings=findings, reach={"blocks": 0.1}, steps=20_000, **named
        )

    def result(self, cell, outcomes, identity):
        inputs = {outcome.file: "" for outcome in outcomes}
        now = datetime.now(UTC)
        return CellResult(
            cell=cell.axes, date=now, outcomes=tuple(outcomes), identity=identity, inputs=inputs
        )


@pytest.fixture
def top(tmp_path, monkeypatch):
    library.create(tmp_path / "tiny", old=1000, other=0)
    monkeypatch.chdir(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def reader(top, tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kept, "toolkit", lambda: SimpleNamespace(name="toolkit"))
    monkeypatch.setattr(compare, "measure", reader := Reader(top))
    monkeypatch.setattr(compare, "with_causes", lambda compared, *_: compared)
    return reader


def run(*arguments, base="main"):
    code = cli.main(["compare", base, "--runner", "local", *arguments])
    if code == 2:
        return code, ""
    assert json.loads(Path("reports/compare/table.json").read_text())["exit_code"] == code
    return code, Path("reports/compare/comment.md").read_text()


NO_BUILD = {SOURCE: "no build"}
KNOWN = library.MATRIX + "known-leaks: [{scenario: old}]\n"
ALONE = {"matrix.yaml": "libraries:\n  app: {package: none, scenarios: [own]}\n"}
ALONE["own/loop.py"] = "def step(): pass"
PINNED = "libraries:\n  dep: {versions: [%d], scenarios: [own]}\n"
CASES = {
    "untouched": ({}, {}, 0, "Leaks that the base has too (1 scenario)"),
    "new": ({}, {SOURCE: source(old=1000, other=64)}, 1, "new leak**<br>64 B heap"),
    "fixed": ({}, {SOURCE: source(old=0, other=0)}, 0, "fixed in 1 scenario"),
    "known, and 100 times more": (
        {"matrix.yaml": KNOWN},
        {SOURCE: source(old=100_000, other=0)},
        1,
        "worse**",
    ),
    "a release beside the tree": (
        {"matrix.yaml": library.MATRIX.replace("[.]", "[git+.@main, '9', .]")},
        {},
        0,
        "in 1 cell",
    ),
    "a new scenario for an old leak": ({}, {"scenarios/b.py": scenario("old")}, 0, "Shown by new"),
    "a new scenario for new code": (
        {},
        {SOURCE: source(old=1000, other=0, added=64), "scenarios/b.py": scenario("added")},
        1,
        "base: no such scenario",
    ),
    "a scenario that does more": ({}, {"scenarios/old.py": scenario("old") * 3}, 0, "has too"),
    "one that does less hides nothing": (
        {"scenarios/old.py": scenario("old") * 9},
        {"scenarios/old.py": scenario("old"), SOURCE: source(old=5000, other=0)},
        1,
        "base: 0.977 KiB",
    ),
    "a renamed function": (
        {},
        {SOURCE: source(renamed=1000, other=0), "scenarios/old.py": scenario("renamed")},
        0,
        "has too",
    ),
    "a removed scenario": ({}, {"scenarios/old.py": None}, 0, "and removed here"),
    "a skipped one": ({}, {"scenarios/old.py": "skip"}, 3, "skipped: skip<br>base: 0.977 KiB"),
    "one that was skipped before": ({"scenarios/old.py": "skip"}, {}, 0, "Judged 1 scenario"),
    "a fifth more": ({}, {SOURCE: source(old=1200, other=0)}, 1, "worse**"),
    "one removed beside its new leak": (
        {},
        {"scenarios/other.py": None, SOURCE: source(old=1000, other=64)},
        0,
        "; 1 scenario no longer measured",
    ),
    "one taken out of the matrix": (
        {},
        {"matrix.yaml": library.MATRIX.replace("[scenarios]", "[scenarios/old.py]")},
        0,
        "takes scenarios/other.py out of the matrix",
    ),
    "one renamed beside its new leak": (
        {},
        {"scenarios/other.py": None, "scenarios/b.py": scenario("other")}
        | {SOURCE: source(old=1000, other=64)},
        1,
        "64 B heap per step<br>base: clean",
    ),
    "a pass states its reach": ({}, {}, 0, "one lost object or 2 B heap per step"),
    "a branch that does not build": ({}, NO_BUILD, 3, "no build"),
    "a scenario that fails on the branch": ({}, {SOURCE: source(other=0)}, 3, "no old"),
    "a repaired build": (NO_BUILD, {SOURCE: source(old=0, other=0)}, 0, "base could not be"),
    "and a leak beside it": (
        NO_BUILD,
        {SOURCE: source(old=9, other=0)},
        3,
        "base: error: no build",
    ),
    "a scenario that failed on the base": (
        {SOURCE: source(other=0)},
        {SOURCE: source(old=9, other=0)},
        3,
        "base: error: no old",
    ),
    "the change that brings the matrix": (
        {"matrix.yaml": None, "scenarios/old.py": None, "scenarios/other.py": None},
        {"matrix.yaml": library.MATRIX, "scenarios/old.py": scenario("old")},
        0,
        "Shown by new",
    ),
    "no library, and a scenario's own leak": (ALONE, {"own/loop.py": "bytes(64)"}, 1, "new leak"),
    "a newer dependency": (
        ALONE | {"matrix.yaml": PINNED % 100},
        {"matrix.yaml": PINNED % 900},
        1,
        "900 B heap per step<br>base: 100 B",
    ),
}


@pytest.mark.parametrize(("before", "after", "code", "said"), CASES.values(), ids=CASES)
def test_a_change(top, reader, before, after, code, said):
    commit(top, before)
    write(top, after)
    found, comment = run()
    assert (found, said in comment) == (code, True), comment


def test_a_matrix_that_never_installs_the_library_of_its_repository_is_refused(top, reader, capsys):
    write(top, {"matrix.yaml": library.MATRIX.replace("[.]", "[1.0]")})
    assert run()[0] == 2
    assert "add its folder" in capsys.readouterr().err


def test_an_absolute_path_does_not_lead_the_base_back_to_the_branch(top, reader):
    commit(top, {"matrix.yaml": library.MATRIX.replace("[.]", f"['{top}']")})
    write(top, {SOURCE: source(old=9000, other=0)})
    assert run()[0] == 1


def test_the_base_is_kept_by_commit_environment_and_scenario(top, reader, tmp_path):
    def sides(*arguments):
        reader.calls.clear()
        run(*arguments)
        return [side for side, _ in reader.calls]

    assert sides() == ["branch", "base"]
    write(top, {SOURCE: source(old=9000, other=0)})
    assert sides() == ["branch", *["base", "branch"] * 2]
    assert sides() == ["branch"] * 3
    commit(top, {})
    assert sides() == ["branch", "base"]
    assert sides() == ["branch"]
    assert sides("--fresh") == ["branch", "base"]
    reader.device = "another"
    assert sides() == ["branch", "base"]
    for calls in (2, 3):
        write(top, {"scenarios/old.py": scenario("old") * calls})
        assert sides() == ["branch", "base"]
        assert sides() == ["branch"]
    for file in (tmp_path / "cache" / kept.FOLDER).iterdir():
        assert json.loads(file.read_text())["format"] == 2
        file.write_text('{"format": 3}')
    assert sides() == ["branch", "base", "base"]


def test_the_base_is_kept_for_one_state_of_an_existing_environment(reader, monkeypatch):
    def is_kept(state):
        monkeypatch.setattr(fingerprint, "of", lambda *_: state)
        return "were kept" in run("--python", sys.executable)[1]

    assert [is_kept(state) for state in "aab"] == [False, True, False]


def test_a_base_that_imports_from_the_working_tree_is_no_base(top, reader, monkeypatch):
    monkeypatch.setattr(fingerprint, "of", lambda *_: "state")
    whole = reader.result
    reader.result = lambda *given: replace(whole(*given), imports={"a": (str(top / SOURCE),)})
    code, comment = run("--python", sys.executable)
    assert (code, "from the working tree, also for the base" in comment) == (3, True)


@pytest.mark.parametrize("path", ["build/tests", "../build/tests"])
def test_each_side_has_its_own_suite_and_a_failed_build_is_not_kept(top, reader, monkeypatch, path):
    def measure(cell, runner, *, base, options, **_):
        (suite,), named = cell.suites, {"file": path, "quick": options.quick}
        assert (suite.folder, suite.spelling) == (base, path)
        built.append(suite.build)
        if suite.build in broken:
            return reader.result(cell, [Outcome("tests", "error", **named)], Identity())
        found = reader.outcome(
            base / "scenarios/other.py", (base / SOURCE).read_text(), 0, 1, base, options
        )
        return reader.result(cell, [replace(found, scenario="A.B", **named)], Identity())

    matrix = "libraries:\n  a: {package: none, suites: [{kind: gtest, build: %s, path: %s}]}\n"
    built, broken = [], ["old"]
    monkeypatch.setattr(compare, "measure", measure)
    commit(top, {"matrix.yaml": matrix % ("old", path)})
    commit(top, {"matrix.yaml": matrix % ("new", path), SOURCE: source(other=64)})
    assert (run(base="HEAD^")[0], built[:2]) == (3, ["new", "old"])
    broken.clear()
    code, comment = run(base="HEAD^")
    assert (code, f"bisect {path}::A.B --library a --from git+.@" in comment) == (1, True)
    assert "were kept" in run(base="HEAD^")[1]


NEW_TEST = {"tests/b.cpp": "TEST(A, New) { lose(); }", "tests/CMakeLists.txt": "a.cpp b.cpp"}


@pytest.mark.parametrize(
    ("after", "code", "said"),
    [
        (NEW_TEST, 0, "Shown by new"),
        (NEW_TEST | {"lib.cpp": "lose 640"}, 1, "base: 64 B"),
        ({"tests/a.cpp": "TEST(A, Old) { lose(); }"}, 1, "base: clean"),
        (NEW_TEST | {"lib.cpp": None}, 1, "no such scenario"),
    ],
    ids=["an old leak", "a larger one", "an edited test", "no library"],
)
def test_a_new_native_test_is_tried_on_the_base(top, reader, monkeypatch, after, code, said):
    def measure(cell, runner, *, base, options, **_):
        folder, outcomes = cell.suites[0].folder, []
        rate = int((folder / "lib.cpp").read_text()[5:]) if (folder / "lib.cpp").exists() else 9
        for name in (folder / "tests/CMakeLists.txt").read_text().split():
            text = (folder / "tests" / name).read_text()
            found = reader.outcome(folder / SOURCE, "", rate * ("lose" in text), 1, base, options)
            outcomes.append(replace(found, scenario=f"A.{text[8:11]}", file="build"))
        return reader.result(cell, outcomes, Identity())

    monkeypatch.setattr(compare, "measure", measure)
    matrix = "libraries:\n  a: {package: none, suites: [{kind: ctest, build: make}]}\n"
    tests = {"tests/a.cpp": "TEST(A, Old) {}", "tests/CMakeLists.txt": "a.cpp"}
    commit(top, tests | {"matrix.yaml": matrix, "lib.cpp": "lose 64", SOURCE: ""})
    commit(top, after)
    found, comment = run(base="HEAD^")
    assert (found, said in comment) == (code, True), comment


def test_a_suite_that_is_not_built_is_refused(top, reader, capsys):
    suite = "libraries:\n  a: {package: none, suites: [{kind: gtest, path: /bin/true}]}\n"
    write(top, {"matrix.yaml": suite})
    assert run()[0] == 2
    assert "both sides would run the same" in capsys.readouterr().err


@pytest.mark.parametrize("spelling", ["%s", "git+%s@main"])
def test_a_kept_base_is_stale_once_a_source_outside_the_repository_changes(top, reader, spelling):
    library.create(other := top.with_name("other"))
    needs = f"with: ['other @ {spelling % other}'], scenarios:"
    commit(top, {"matrix.yaml": library.MATRIX.replace("scenarios:", needs)})
    assert ["were kept" in run()[1] for _ in range(2)] == [False, True]
    commit(other, {SOURCE: source(edited=0)})
    assert "were kept" not in run()[1]


@pytest.mark.parametrize("noise", [[1.3], [1, 0.8], [1.3, 1, 1.1, 1.25]])
def test_the_spread_between_runs_does_not_fail_the_change(reader, noise):
    reader.noise = [*noise]
    assert run()[0] == 0
    assert not reader.noise


def test_a_quick_look_at_an_old_leak_is_held_against_the_full_verdict_of_the_base(reader):
    assert run("--quick")[0] == 0
    assert reader.calls == [("branch", "quick"), ("base", "quick"), ("base", "full")]
    reader.noise = [1, 1, 0, 1, 0]  # the base only filled a cache, whose bound the change removes
    assert run("--quick", "--fresh", "--only=scenario=old")[0] == 1


@pytest.mark.parametrize(
    ("text", "listed", "code"),
    [
        ("def test_a(): pass", {"other": "skipped"}, 3),
        ("def test_a(): pass", {"other.py::test_a[NOTSET]": "skipped"}, 3),
        ("if False:\n def test_a(): pass", {"other.py::test_b": "clean"}, 3),
        ("def test_a(): pass", {"other.py::test_a[2]": "clean"}, 0),
        ("def test_b(): pass", {"other.py::test_b": "skipped"}, 0),
    ],
)
def test_a_test_that_is_no_longer_listed_was_skipped_or_deleted(top, reader, text, listed, code):
    whole, [(name, verdict)] = reader.outcome, listed.items()

    def outcome(file, *arguments):
        found = whole(file, *arguments)
        if file.stem != "other":
            return found
        if file.is_relative_to(top):
            return replace(found, scenario=name, verdict=verdict)
        return replace(found, scenario="other.py::test_a[1]")

    reader.outcome = outcome
    write(top, {"scenarios/other.py": text})
    assert run()[0] == code


def test_one_cause_is_told_once(top, reader, capsys):
    commit(top, {f"scenarios/test_{number}.py": scenario("other") for number in range(40)})
    write(top, {SOURCE: source(old=1000)})
    code, comment = run()
    said = "".join(capsys.readouterr())
    assert (code, comment.count("no other"), said.count("no other")) == (3, 1, 1), said
    assert said.count("\n") < 20


def test_a_comment_that_we_did_not_write_is_left_alone(top, reader):
    write(top, {"reports/compare/comment.md": "mine"})
    assert (run()[0], reader.calls) == (2, [])
    assert (top / "reports/compare/comment.md").read_text() == "mine"


def test_one_confirmed_leak_spares_the_others_their_second_look(top, reader):
    commit(top, {f"scenarios/{name}.py": scenario("other") for name in "abcdef"})
    write(top, {SOURCE: source(old=1000, other=64)})
    code, comment = run("--quick")
    assert (code, len(reader.calls)) == (1, 4)
    assert "Probably worse too (6 scenarios)" in comment


@pytest.mark.parametrize("base", ["main", "origin/main", "HEAD^", "main~0", "COMMIT"])
def test_a_shallow_detached_clone_fetches_its_base(top, reader, monkeypatch, base):
    base = base.replace("COMMIT", git(top, "rev-parse", "main"))
    git(top, "switch", "--quiet", "--create", "change")
    head = commit(top, {SOURCE: source(old=9000, other=0)})
    reader.top = library.clone_as_github_does(top, top.with_name("clone"), head)
    monkeypatch.chdir(reader.top)
    assert run(base=base)[0] == 1
    assert git(reader.top, "rev-parse", "HEAD") == head
    assert run(base="absent")[0] == 2


def test_the_base_has_its_own_commit_of_a_submodule(top, reader, monkeypatch):
    inner = top.with_name("inner")
    git(top.parent, "init", "--quiet", inner)
    commit(inner, {"__init__.py": source(old=1000, other=0)})
    git(top, "rm", "-rq", "src")
    git(top, "submodule", "add", "../inner", "src/tiny")
    base = commit(top, {})
    commit(inner, {"__init__.py": source(old=9000, other=0)})
    git(top, "submodule", "update", "--remote")
    reader.top = library.clone_as_github_does(top, top.with_name("clone"), commit(top, {}))
    git(reader.top, "submodule", "update", "--init", "--depth=1")
    monkeypatch.chdir(reader.top)
    assert run(base=base)[0] == 1


def test_names_stay_text_and_the_commands_parse(top, reader):
    name = "@all <b>|```$(x) #1"
    commit(top, {f"scenarios/{name}.py": scenario("other"), "scenarios/other.py": None})
    commit(top, {SOURCE: source(old=1000, other=64)})
    prose, commands, _ = re.split("(?m)^````.*$", run(base="HEAD^")[1])
    assert not re.search(r"@all|<b>|[^\\]#1", prose)
    rerun, explain, bisect = (shlex.split(line)[1:] for line in commands.strip().splitlines())
    assert cli.parse(explain).scenario == cli.parse(bisect).scenario == name
    assert cli.main(rerun) == 1


@pytest.mark.slow
def test_really_built_and_measured(top):
    write(top, {SOURCE: source(old=0, other=2000)})
    code, comment = run("--tier", "pr")
    assert code == 1
    assert re.search(r"(?s)### Worse.*\| other \|.*### Fixed.*\| old \|", comment)
