"""What the measured process says when the cell lacks a plugin, and that coverage is left off."""

import json
import socket
import subprocess

import pytest
from trees import write

from leakmatrix.model.protocol import Job
from leakmatrix.probe.process.subject import python_command
from leakmatrix.probe.suites.pytest.suite import Pytest

PASSES = "def test_it(): pass"


def told(folder, files, orders=b"2\n"):
    """Its lines of JSON, of which the last counts."""
    path = str(write(folder, {"test_it.py": PASSES} | files) / "test_it.py")
    module, arguments = Pytest(Job(tests={path: ("",)}), path, str(folder)).worker(0)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(orders)
        ours.shutdown(socket.SHUT_WR)
        command = ["sh", "-c", 'exec "$@" 3<&0', "sh", *python_command(module, *arguments)]
        subprocess.run(
            command, stdin=theirs, cwd=folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        )
        lines = map(json.loads, ours.recv(1 << 20).splitlines())
    return {key: value for line in lines if isinstance(line, dict) for key, value in line.items()}


def ini(text):
    return {"pytest.ini": f"[pytest]\n{text}"}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (ini("addopts = --cov it --timeout=5"), "no option --timeout:"),
        (ini("required_plugins = pytest-trio"), "needs pytest-trio:"),
        (ini("addopts = --strict-config\nasyncio_mode = auto"), "no ini option asyncio_mode:"),
        ({"conftest.py": "pytest_plugins = ['pytest_absent']"}, "the module pytest_absent:"),
        (
            ini("addopts = --strict-markers")
            | {"test_it.py": f"import pytest\n@pytest.mark.trio\n{PASSES}"},
            "no marker trio:",
        ),
    ],
)
def test_a_missing_plugin_is_named_before_any_test(tmp_path, files, named):
    said = told(tmp_path, files)
    assert named in said["error"]
    assert ("`with:`" in said["error"], "entries" in said) == (True, False)


@pytest.mark.parametrize(
    "test", ["def test_%s(tmp_path, absent): pass", "async def test_%s(): pass"]
)
def test_the_first_failure_is_the_one_expected_of_the_others(tmp_path, test):
    skipped = f"import pytest\n@pytest.mark.skip('not here')\n{test % 'c'}"
    said = told(tmp_path, {"test_it.py": "\n".join([test % "a", test % "b", skipped, PASSES])})
    assert "`with:`" in said["error"]
    assert [each.get("lacks") for each in said["entries"]] == [*[said["error"]] * 2, None, None]
    assert said["entries"][2]["skipped"] == "not here"


def test_the_options_of_coverage_need_no_plugin(tmp_path):
    said = told(tmp_path, ini("addopts = --cov it --cov-branch --cov-report=xml --cov=other"))
    assert ("entries" in said, said.get("error")) == (True, None)


@pytest.mark.parametrize("lost", ["min(pairs)", "('a literal', 1)"])
def test_a_lost_reference_to_an_input_is_read(tmp_path, lost):
    test = f"""
import ctypes, pytest
@pytest.mark.parametrize("pairs", [{{(1, object())}}])
def test_it(pairs): ctypes.pythonapi.Py_IncRef(ctypes.py_object({lost}))
"""
    said = told(tmp_path, {"test_it.py": test}, orders=b"1\n0\n" + b"10\n0\n" * 4)
    assert sum(said["references"].values()) == 30
