"""Sweeps, error paths, and which of a file's scenarios and tests a job takes."""

import subprocess
import sys

import msgspec
import pytest

from leakmatrix.model.protocol import Job, Record
from leakmatrix.runners.toolkit import toolkit

SWEEP = """
import helper
from leakmatrix import sweep

kept = []
sweep({"keeps": lambda: kept.append(bytes(5000)), "flat": lambda: None}, steps=200)
sweep({"takes": lambda: 1 / 0, "misses": lambda: 1, "other": lambda: [][0]}, raises=ArithmeticError)
"""
TESTS = """
import pytest

@pytest.mark.parametrize("on", ["<pyopencl.Device 'a' on 'b' at 0x1f>", "Card 9", "Card 10"])
def test_runs(on):
    pytest.skip()

@pytest.mark.filterwarnings("default")
def test_marked():
    pytest.skip()
"""


@pytest.fixture
def probe(tmp_path):
    def run(text, **fields):
        (tmp_path / "helper.py").touch()
        (path := tmp_path / "test_file.py").write_text(text)
        if "tests" in fields:
            fields["tests"] = {str(path): fields["tests"]}
        job = msgspec.json.encode(Job(files=(str(path),), **{"quick": True, **fields}))
        out = subprocess.check_output([sys.executable, toolkit() / "probe_main.py", job])
        run.records = [msgspec.json.decode(line, type=Record) for line in out.splitlines()]
        return {r.outcome.scenario: r.outcome for r in run.records if r.outcome}

    return run


def test_a_sweep_makes_a_scenario_of_each_line_and_an_error_path_must_be_taken(probe, tmp_path):
    outcomes = probe(SWEEP)
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == {
        "keeps": "leak",
        "flat": "clean",
        "takes": "clean",
        "misses": "error",
        "other": "error",
    }
    assert "did not raise ArithmeticError" in outcomes["misses"].reason
    assert outcomes["other"].reason.startswith("IndexError")
    assert str(tmp_path / "helper.py") in [file for r in probe.records for file in r.modules]


def test_a_probe_tells_what_it_will_judge_and_can_take_over_a_part_of_that(probe):
    assert [*probe(SWEEP, only=("MISS*", "other"))] == ["misses", "other"]
    assert [r.planned for r in probe.records if r.planned] == [("misses", "other")]
    assert [*probe(SWEEP, part=("other", "gone"))] == ["other"]


def test_a_name_is_used_once(probe):
    [outcome] = probe(SWEEP + "sweep({'flat': print})").values()
    assert outcome.reason == "two scenarios are named flat: rename one"


def test_a_test_has_one_name_on_every_device(probe):
    rows = [f"test_file.py::test_runs[device{number}]" for number in ("", "-2", "-3")]
    devices = ("Card 9", "Card 10")
    assert [*probe(TESTS, tests=("test_runs",), devices=devices)] == rows
    assert [*probe(TESTS, tests=("test_runs[device-3]",), devices=devices)] == rows[2:]


def test_keywords_and_markers_choose_tests(probe):
    marked = probe(TESTS, tests=("",), pytest_options=("-m=filterwarnings",))
    assert [*marked] == ["test_file.py::test_marked"]
    assert not probe(TESTS, tests=("test_runs",), pytest_options=("-k=not runs",))


def test_a_full_job_gives_every_test_of_a_large_file_the_full_verdict(probe):
    late = "@pytest.mark.leakmatrix(steps=150)\ndef test_late():"
    late += "\n    if next(N) > 99: K.append(bytes(10_000))"
    others = (f"@pytest.mark.skip\ndef test_{number}(): pass" for number in range(10))
    text = "\n".join(["import itertools, pytest\nN, K = itertools.count(), []", late, *others])
    outcome = probe(text, tests=("",), quick=False)["test_file.py::test_late"]
    assert (outcome.verdict, outcome.quick, outcome.steps) == ("leak", False, 150)
