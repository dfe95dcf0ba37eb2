"""GoogleTest, CTest and Go suites, from the matrix to their rows. projects/ holds the sources."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from trees import write

from leakmatrix.matrix.loader import load
from leakmatrix.model.sites import Inspection
from leakmatrix.runners.base import in_cell
from leakmatrix.runners.existing import ExistingPython
from leakmatrix.runners.local import LocalRunner
from leakmatrix.runners.probing import gather

PROJECTS = Path(__file__).with_name("projects")


class Project:
    def __init__(self, folder, *suites, **keys):
        library = {"suites": suites, **keys}
        write(folder, {"matrix.yaml": json.dumps({"libraries": {"it": library}})})
        self.folder, self.before = folder, sorted(folder.rglob("*"))
        [cell] = load(folder / "matrix.yaml").cells
        with closing(LocalRunner(ExistingPython(sys.executable))) as runner:
            place = in_cell(cell, runner)
        self.place = replace(place, launcher=LocalRunner(ExistingPython(sys.executable)))
        # Known leaks need no second process.
        self.job = replace(place.job, files=(*place.job.suites,), quick=True, known=(("*", {}),))

    def rows(self, *only):
        outcomes = gather(self.place.records(replace(self.job, only=only))).outcomes
        assert sorted(self.folder.rglob("*")) == self.before
        return {outcome.scenario: outcome for outcome in outcomes}

    def stacks(self, test):
        job = replace(self.job, scenario=test, inspection=Inspection(10, 20, collect=True))
        sites = (site for record in self.place.records(job) for site in record.sites)
        return {(site.kind, site.what, *site.stack): site.count for site in sites}


def verdicts(rows):
    return {name: outcome.verdict for name, outcome in rows.items()}


@pytest.fixture(scope="module")
def cpp(tmp_path_factory):
    folder = shutil.copytree(PROJECTS / "cpp", tmp_path_factory.mktemp("a project") / "cpp")
    build = ["g++ -c cases.cpp library.cpp", "mkdir out; g++ cases.o library.o -lgtest -o out/t"]
    return Project(folder, {"kind": "gtest", "build": build, "path": "out/t"})


@pytest.fixture(scope="module")
def binary(cpp):
    return next(iter(cpp.job.suites.values())).path


def test_each_googletest_test_is_a_row(cpp):
    rows = cpp.rows()
    assert verdicts(rows) == {
        "DeathTest.Aborts": "clean",
        "Names.Freed": "clean",
        "Names.Lost": "leak",
        "Bad.Crashes": "error",
        "Bad.FailsWhenRepeated": "error",
        "Bad.Skips": "skipped",
        "Bad.DISABLED_Off": "skipped",
        "Unready.NeverRuns": "error",
        "Files.UseTheirFolder": "clean",
        "Typed/0.Works": "clean",
        "Peak.Brief": "clean",
        "Two/Sizes.LosesSome/0": "clean",
        "Two/Sizes.LosesSome/1": "leak",
    }
    assert rows["Names.Lost"].findings[0].per_step == pytest.approx(32, rel=0.05)
    assert rows["Peak.Brief"].on_top["heap"] == pytest.approx(8 << 20, rel=0.05)
    assert "Segmentation fault" in rows["Bad.Crashes"].reason
    assert rows["Bad.FailsWhenRepeated"].reason.startswith("the test failed in run 3: cases.cpp:21")
    assert rows["Bad.Skips"].reason == "no card here"


def test_the_stack_of_what_is_alive_at_the_peak(cpp):
    job = replace(cpp.job, scenario="Peak.Brief", inspection=Inspection(1, 9, True, seconds=9))
    largest = next(site for record in cpp.place.records(job) for site in record.sites)
    assert largest.size == pytest.approx(8 << 20, rel=0.01)
    assert largest.what.endswith(" at cases.cpp:54")


def test_the_stack_of_a_lost_block(cpp):
    [(stack, count)] = cpp.stacks("Names.Lost").items()
    assert count == 1
    assert stack[:3] == (
        "native",
        "library::copy_name at library.cpp:5",
        "library::remember at library.cpp:7",
    )


@pytest.mark.parametrize(
    ("variables", "verdict"),
    [
        ({"NO_DEVICE": "1"}, "skipped"),
        ({"GTEST_FILTER": "Nothing.*"}, "error"),
        ({"DROP_ARGUMENTS": "1", "GTEST_FILTER": "Names.*"}, "leak"),
    ],
)
def test_a_binary_that_is_already_built(binary, tmp_path, variables, verdict):
    subprocess.run(["strip", "-o", tmp_path / "t", binary], check=True)
    project = Project(tmp_path, {"kind": "gtest", "path": "t"}, env=variables)
    assert [row.verdict for row in project.rows("Names.Lost").values()] == [verdict]


def test_a_static_binary_is_repeated_and_never_clean(binary, tmp_path):
    objects = " ".join(f"'{file}'" for file in Path(binary).parents[1].glob("*.o"))
    suite = {"kind": "gtest", "build": f"g++ -static {objects} -lgtest -o t", "path": "t"}
    rows = Project(tmp_path, suite).rows("Names.Freed", "Bad.*")
    assert "the heap meter is blind" in rows.pop("Names.Freed").reason
    assert [row.verdict for row in rows.values()] == ["error", "error", "skipped", "skipped"]
    assert "in run 3" in rows["Bad.FailsWhenRepeated"].reason


def test_a_suite_that_does_not_build_costs_its_own_row(binary, tmp_path):
    write(tmp_path, {"bad.cpp": "int main() { return missing; }"})
    rows = Project(
        tmp_path,
        {"kind": "gtest", "build": "g++ bad.cpp -o bad", "path": "bad"},
        {"kind": "gtest", "build": "no-such-compiler", "path": "lacking"},
        {"kind": "gtest", "build": f"cp '{binary}' {tmp_path}/good", "path": f"{tmp_path}/good"},
        {"kind": "gtest", "path": "misspelt"},
    ).rows("good::Names.Freed")
    assert rows.pop("good::Names.Freed").verdict == "clean"
    assert set(verdicts(rows).values()) == {"error"}
    assert "bad.cpp:1:21: error:" in rows["gtest bad"].reason
    assert "the cell has no no-such-compiler" in rows["gtest lacking"].reason
    assert rows["gtest misspelt"].reason == "misspelt was not built"


CMAKE = """cmake_minimum_required(VERSION 3.14)
project(it LANGUAGES NONE)
enable_testing()
add_test(NAME names COMMAND "{binary}" --gtest_filter=Names.L*)
add_test(NAME one COMMAND "{binary}" --gtest_filter=Files.UseTheirFolder)
add_test(NAME data COMMAND sh -c "mkdir data && touch data/greeting.txt")
add_test(NAME off COMMAND false)
add_test(NAME missing COMMAND no-such-program)
add_test(NAME brief COMMAND true)
add_test(NAME fails COMMAND false)
add_test(NAME skips COMMAND sh -c "exit $CODE")
set_tests_properties(data PROPERTIES FIXTURES_SETUP files)
set_tests_properties(one PROPERTIES FIXTURES_REQUIRED files)
set_tests_properties(off PROPERTIES DISABLED ON)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT CODE=77)
"""


def test_ctest_gives_googletests_tests_and_watches_other_programs(binary, tmp_path):
    write(tmp_path, {"CMakeLists.txt": CMAKE.format(binary=binary)})
    project = Project(tmp_path, {"kind": "ctest", "build": "cmake -B build"})
    rows = project.rows()
    assert verdicts(rows) == {
        "Names.Lost": "leak",
        "Files.UseTheirFolder": "clean",
        "off": "skipped",
        "missing": "error",
        "fails": "error",
        "skips": "skipped",
        "brief": "inconclusive",
    }
    assert rows["brief"].reason.endswith("`kind: gtest`")
    # A second probe would share its fixtures, and the first would be ended before it cleaned up.
    assert not any(
        record.planned for record in project.place.records(replace(project.job, only=("off",)))
    )


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    folder = shutil.copytree(PROJECTS / "go", tmp_path_factory.mktemp("a module") / "go")
    return Project(folder, {"kind": "go"})


def test_each_go_test_is_a_row(go):
    rows = go.rows()
    assert verdicts(rows) == {
        "TestClean": "clean",
        "TestSetsVariable": "clean",
        "TestKeeps": "leak",
        "TestStartsGoroutine": "leak",
        "TestSkips": "skipped",
        "TestPanics": "error",
        "TestFailsWhenRepeated": "error",
        "example.com/shop/broken": "error",
        "store::TestReads": "clean",
        "store::TestLoses": "leak",
        "store::TestLeavesGarbage": "leak",
    }
    assert rows["TestStartsGoroutine"].findings[0].pool == "goroutines"
    assert rows["store::TestLeavesGarbage"].findings[0].kind == "uncollected"
    assert "panic: out of stock" in rows["TestPanics"].reason
    assert "when it was repeated: shop_test.go:30" in rows["TestFailsWhenRepeated"].reason
    assert "undefined: missing" in rows["example.com/shop/broken"].reason


@pytest.mark.parametrize(
    ("test", "site"),
    [
        ("TestKeeps", ("native", "example.com/shop.Order at shop.go:5")),
        ("TestStartsGoroutine", ("thread", "example.com/shop.Watch.func1 at shop.go:7")),
        ("store::TestLoses", ("native", "example.com/shop/store.Lose at store/store.go:14")),
    ],
)
def test_the_stacks_of_go(go, test, site):
    assert site in [stack[:2] for stack in go.stacks(test)]
