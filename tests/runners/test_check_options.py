import json
import subprocess
import sys

import pytest
from runners.support import CLEAN

SEVERAL = """\
from leakmatrix import scenario
kept = []

@scenario(controls={"freed": {"keep": False}})
def leaky(keep=True):
    return lambda: keep and kept.append(bytes(1000))

@scenario
def fine():
    return lambda: None
"""
TESTS = "kept = []\ndef test_a():\n    kept.append(bytes(1000))\ndef test_b():\n    pass\n"


def check(project, *arguments, expect):
    rows = json.loads(project.run(*arguments, "--quick", "--json", command="check", expect=expect))
    return [(row["scenario"], row["verdict"]) for row in rows]


def test_a_file_comes_in_its_own_order_and_one_scenario_can_be_named(project):
    project.write("s.py", SEVERAL)
    expected = [("leaky", "leak"), ("leaky[freed]", "clean"), ("fine", "clean")]
    assert check(project, "s.py", expect=1) == expected
    assert check(project, "s.py", "--scenario=fine", expect=0) == expected[2:]


def test_a_test_is_judged(project):
    project.write("test_x.py", TESTS)
    [(name, verdict)] = check(project, "test_x.py::test_a", expect=1)
    assert (name.endswith("test_a"), verdict) == (True, "leak")


@pytest.mark.parametrize("option", ["--memory=1 MiB", "--must-see=0", "--must-see=much"])
def test_a_bad_size_names_its_option(project, option):
    project.write("s.py", CLEAN)
    assert option.partition("=")[0] in project.run("s.py", option, command="check", expect=2)


def test_check_imports_nothing_slow():
    code = "import sys, leakmatrix.cli, leakmatrix.commands.check; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"docker", "rich", "yaml", "jinja2", "rattler"} & set(modules)


def test_one_cause_is_told_once(project):
    source = "import pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_a(n, absent): pass"
    project.write("test_m.py", source)
    said = project.run("test_m.py::", command="check", expect=3)
    assert said.count(": error") == 1
    assert "and 5 more: the same error as " in said
