import json
import os
import subprocess
import sys

import pytest
from runners.support import CLEAN, LEAK

from leakmatrix import console
from leakmatrix.streams import guarded_output


def test_text_commands_neither_the_terminal_nor_the_workflow(capsys):
    with guarded_output():
        console.say("[red]:smile:\x1b[2J\x07\n ::error::x\r##[error]y")
    assert capsys.readouterr().err == "[red]:smile:\ufffd\n : :error::x\n## [error]y\n"


@pytest.mark.parametrize("piece", [1, 2, 3, 100])
def test_a_command_is_seen_however_it_is_cut(capsys, piece):
    text = "::a::\n" + " " * 9 + ":::b\nfile.py::test and ##vso[c] ###[d]\r::e"
    with guarded_output():
        for start in range(0, len(text), piece):
            sys.stdout.write(text[start : start + piece])
    safe = ": :a::\n" + " " * 9 + ": ::b\nfile.py::test and ##vso [c] ### [d]\r: :e"
    assert capsys.readouterr().out == safe


def test_json_keeps_its_values(capsys):
    value = ["###[error] é", "\n::x::"]
    with guarded_output():
        console.answer_json(value)
    printed = capsys.readouterr().out
    assert json.loads(printed) == value
    assert "##[" not in printed


def test_a_skip_reason_is_no_command(project):
    project.write(
        "s.py", "import leakmatrix\nleakmatrix.require(False, '::warning::x')\nstep = int"
    )
    assert "\n  : :warning::x" in project.run("s.py", command="check", expect=3)


@pytest.mark.parametrize(("text", "option", "code"), [(CLEAN, "--quick", 0), (LEAK, "--json", 1)])
def test_a_closed_pipe_leaves_the_exit_code(project, text, option, code):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "leakmatrix", "check", project.write("s.py", text), option]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.parametrize(
    ("setting", "told"), [({}, False), ({"verbose": True}, True), ({"QUIET_SECONDS": -1}, True)]
)
def test_a_log_gets_each_step_only_if_asked_or_long_silent(capsys, monkeypatch, setting, told):
    for name, value in {"verbose": False, **setting}.items():
        monkeypatch.setattr(console, name, value)
    with console.Progress(2) as progress:
        with progress.task("cell") as status:
            status("building")
        progress.done("cell", "clean")
    assert capsys.readouterr().err == "  cell: building\n" * told + "[1/2] cell: clean\n"
