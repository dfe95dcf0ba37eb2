"""The pytest plugin in both modes, and tests that a matrix lists."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from environments.projects import leakmatrix, wheel
from trees import write

from leakmatrix.errors import UsageError
from leakmatrix.matrix.loader import load
from leakmatrix.pytest_plugin.rises import MIB, Footprint, stayed_up

BOOKKEEPING = Path(__file__).with_name("bookkeeping.py").read_text()
PLANTED = """
import ctypes, itertools, os
import pytest

malloc, runs = ctypes.CDLL(None).malloc, itertools.count(1)

@pytest.fixture
def unclosed():
    return os.open(os.devnull, os.O_RDONLY)

@pytest.fixture(scope="module")
def returned():
    return bytearray(b"x" * (32 << 20))

@pytest.mark.leakmatrix(budget=0.5)
def test_leaks(returned):
    malloc(1 << 20)

@pytest.mark.leakmatrix(budget=0.5)
def test_fixture_leaks(unclosed):
    pass

@pytest.mark.leakmatrix
def test_passes_only_once():
    assert next(runs) == 1

@pytest.mark.leakmatrix
def test_skips():
    pytest.skip("not here")

def test_fails():
    large = bytearray(b"x" * (8 << 20))
    assert not large
"""


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-rA", "--strict-markers", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_a_marked_test_fails_unless_it_is_clean(tmp_path):
    out = run_pytest(write(tmp_path, {"test_planted.py": PLANTED}), "--junitxml=junit.xml", "-n1")
    assert "FAILED test_planted.py::test_leaks - Failed: leaks 1 MiB heap per step" in out
    assert "FAILED test_planted.py::test_fixture_leaks - Failed: leaks 1 fds per step" in out
    assert "the test failed in run 2: assert 2 == 1" in out
    assert " 4 failed, 1 skipped" in out
    assert (tmp_path / "junit.xml").read_text().count("<testcase ") == 5


@pytest.mark.slow
def test_what_pytest_remembers_is_no_leak(tmp_path):
    marked = f"""{BOOKKEEPING}
pytestmark, KEPT = pytest.mark.leakmatrix(steps=100, budget=3), []

@settings(max_examples=3)
@given(st.integers())
def test_keeps(number): KEPT.append(object())
"""
    out = run_pytest(write(tmp_path, {"test_kept.py": marked}))
    assert re.search(r"FAILED test_kept.py::test_keeps - Failed: leaks", out), out
    assert len(re.findall(r"^test_kept.py::\S+: clean after", out, re.MULTILINE)) == 5, out


def test_the_flag_takes_every_test_with_the_options_of_the_run(tmp_path):
    files = {
        "conftest.py": "def pytest_addoption(parser): parser.addoption('--size', type=int)",
        "test_it.py": "kept = []\ndef test_it(pytestconfig):\n"
        "    kept.append(bytes(pytestconfig.option.size))\n    assert len(kept) < 3",
    }
    out = run_pytest(write(tmp_path, files), "--leakmatrix", "--size=5")
    assert "the test failed in run 3" in out


@pytest.mark.parametrize("arguments", [(), ("-n1",)])
def test_the_survey_names_the_planted_tests_and_no_other(tmp_path, arguments):
    planted = re.sub(r"@pytest.mark.leakmatrix.*\n", "", PLANTED)
    write(tmp_path, {"test_kept.py": BOOKKEEPING, "test_planted.py": planted})
    out = run_pytest(tmp_path, "--leakmatrix-survey", "-k", "not examples", *arguments)
    named = dict(re.findall(r"^\S+::(\w+): (\+.*)", out, re.MULTILINE))
    assert named.keys() == {"test_leaks", "test_fixture_leaks"}, out
    assert float(named["test_leaks"].removesuffix(" MiB heap")) == pytest.approx(1, abs=0.09)
    assert named["test_fixture_leaks"] == "+1 fds"


def test_both_flags_repeat_only_what_the_survey_names(tmp_path):
    source = """
import ctypes, functools, pytest

@functools.cache
def table():
    return bytes(1 << 20)

def test_caches(): table()
def test_leaks(): ctypes.CDLL(None).malloc(8 << 20)
def test_idles(): pass
"""
    write(tmp_path, {"test_it.py": source})
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--leakmatrix-survey", "--leakmatrix"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert re.findall("repeating test_it.py::(.*)", done.stdout) == ["test_leaks", "test_caches"]
    assert "test_it.py::test_leaks: leak after" in done.stdout
    assert "were clean when repeated:\n  test_it.py::test_caches" in done.stdout


def test_unasked_it_loads_next_to_nothing(tmp_path):
    source = "import sys\ndef test_it(): print([m for m in sys.modules if 'leakmatrix' in m])"
    out = run_pytest(write(tmp_path, {"test_it.py": source}))
    loaded = set(re.findall(r"'leakmatrix\.([\w.]+)'", out))
    assert loaded == {"pytest_plugin", "probe"} | {
        *(f"probe.worker{name}" for name in ("", ".declared", ".scenarios")),
        *(f"probe.suites{name}" for name in ("", ".pytest", ".pytest.names")),
    }


def test_a_fall_undoes_the_rise_that_it_matches():
    moves = {"borrows": 50 * MIB, "leaks": 2 * MIB, "idles": 100, "returns": -50 * MIB}
    changes = [Footprint(test=test, meters={"heap": moved}) for test, moved in moves.items()]
    assert [(c.test, kept) for c, kept in stayed_up(changes)] == [("leaks", {"heap": 2 * MIB})]


def matrix_with(folder, tests, more=""):
    text = f"icds: [none]\nlibraries:\n  tiny:\n    tests: {tests}\n{more}"
    return write(folder, {"matrix.yaml": text}) / "matrix.yaml"


@pytest.mark.parametrize(
    ("tests", "message"),
    [("empty", "holds no test_"), ("empty::test", "is a folder"), ("gone.py", "does not exist")],
)
def test_a_mistake_under_tests_has_its_line(tmp_path, tests, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match=f"matrix.yaml:4.*{message}"):
        load(matrix_with(tmp_path, tests))


@pytest.mark.parametrize("test", ["tiny/tests/test_it.py", "tiny/test_it.py"])
def test_a_test_inside_the_package_is_the_trees_and_the_library_is_the_cells(tmp_path, test):
    def package(side):
        check = "from tiny import SIDE\ndef test_it(side): assert (SIDE, side) == ('cell', 'tree')"
        return {
            "tiny/__init__.py": f"SIDE = {side!r}",
            "tiny/conftest.py": f"import pytest\n@pytest.fixture\ndef side(): return {side!r}",
            "tiny/tests/__init__.py": "",
            test: check if side == "tree" else "raise ImportError('this is the copy')",
        }

    cell, tree = (write(tmp_path / side, package(side)) for side in ("cell", "tree"))
    script = f"""
import pathlib, sys, pytest
from leakmatrix.probe.suites.pytest.main import CellFirst
sys.meta_path.insert(0, finder := CellFirst(pathlib.Path({str(tree / test)!r})))
sys.exit(pytest.main([{str(tree / test)!r}], plugins=[finder]))
"""
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(cell)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)


@pytest.mark.slow
def test_a_cell_without_pytest_runs_the_tests_on_its_own_version(tmp_path):
    version = "import pytest, tiny\n@pytest.mark.leakmatrix(budget=0.5)\ndef test_it(): tiny.main()"
    files = {
        "pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['.']\naddopts = '-x'",
        "tiny.py": "raise ImportError('this is the working tree')",
        "tests/test_version.py": version,
        "tests/test_planted.py": PLANTED,
    }
    names = ["version.py", *(f"planted.py::test_{name}" for name in ("leaks", "skips", "fails"))]
    listed = json.dumps([f"tests/test_{name}" for name in names])
    matrix = matrix_with(write(tmp_path, files), listed, f"    versions: {wheel(tmp_path)}\n")
    leakmatrix("run", "-f", matrix, "--out", tmp_path / "out", code=1)
    results = json.loads((tmp_path / "out" / "table.json").read_text())["results"]
    assert {row["scenario"]: row["verdict"] for row in results} == {
        "test_version.py::test_it": "clean",
        "test_planted.py::test_leaks": "leak",
        "test_planted.py::test_skips": "skipped",
        "test_planted.py::test_fails": "error",
    }
