"""The matrix that the options of `run FILE` stand for."""

import sys

import pytest
from reports.made_up import axes, clean, leak, result, table_of
from trees import write

from leakmatrix import cli
from leakmatrix.commands._script import given, matrix_of, options_for, python_for
from leakmatrix.reports.hints import Hints, commands
from leakmatrix.results.store import NO_MATRIX


def cells_of(*words):
    args = cli.parse(["run", *map(str, words)])
    cells = matrix_of(args.script, args.library, given(args)).cells
    return cells, options_for(cells[-1].axes, args.library, given(args))


def test_each_version_meets_each_icd_and_can_be_run_again_alone(tmp_path):
    file = write(tmp_path, {"case.py": "import numpy"}) / "case.py"
    options = ["--versions", "1.0,2.0", "3.0", "--icd", "none", "--icd=pocl-pthreads@6.0"]
    options += ["--with", "a @ https://me:hunter2secret@host/a.whl", "--env", "DEV=CL"]
    cells, again = cells_of(file, "--library", "conda:tiny", *options)
    assert len({(cell.packages, cell.icd) for cell in cells}) == 6
    assert all(cell.packages[0].source.conda and cell.env == {"DEV": "CL"} for cell in cells)
    assert [cell.axes for cell in cells_of(file, *again)[0]] == [cells[-1].axes]
    assert "hunter2" not in str(again)
    assert cells_of(file, "--env", "CARD_PIN=1234")[1] == ["--env", "CARD_PIN=${CARD_PIN}"]


def test_a_file_gets_what_it_and_its_helpers_import(tmp_path):
    files = {"case.py": "import _helper, numpy, unknown", "_helper.py": "import pyopencl.array"}
    file = write(tmp_path, files) / "case.py"
    [cell], _ = cells_of(file, "--with", "numpy<2")
    assert (cell.pip, cell.icd.name) == (("numpy<2", "pyopencl"), "pocl-pthreads")
    file.write_text('# /// script\n# requires-python = "<3.11"\n# ///\nimport numpy')
    [cell], _ = cells_of(file, "--library", "NumPy")
    assert (cell.pip, cell.icd.name, cell.python) == ((), "none", "3.10")


@pytest.mark.parametrize(
    ("other", "search"),
    [
        (axes("2.0", "pocl@6.0"), "--library conda:lib --from 1.0 --to 2.0"),
        (axes("1.0", "pocl@7.1"), "--conda-with lib==1.0 --library pocl --from 6.0 --to 7.1"),
    ],
)
def test_the_commands_of_its_report_need_no_matrix(other, search):
    options = "--library conda:lib --versions 1.0 --icd pocl@6.0 --gpu"
    fields = {"matrix": NO_MATRIX, "command": f"leakmatrix run loop.py {options} --quick"}
    leaking = result(leak(file="loop.py"), cell=axes("1.0", "pocl@6.0"), **fields)
    table = table_of(leaking, result(clean(), cell=other, **fields))
    [entry] = [e for c in table.columns for e in c.entries.values() if e.outcome.findings]
    found = commands(entry, Hints(table.columns))
    assert found["explain"] == f"leakmatrix explain loop.py {options}"
    assert found["bisect"] == f"leakmatrix bisect loop.py --icd pocl@6.0 --gpu {search}"
    assert all(cli.parse(text.split()[1:]) for text in found.values())


def test_nothing_is_built_for_what_is_installed(tmp_path):
    header = "# /// script\n# dependencies = ['pytest>1', 'absent; os_name == \"nt\"']\n# ///\n"
    assert python_for(write(tmp_path, {"a.py": header}) / "a.py", ["numpy"]) == sys.executable


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run a.py --icd pocl-pthread", "--icd: "),
        ("run a.py --library x --versions 1.0 1.0", "--versions: '1.0' is repeated"),
        ("run a.py --versions 1.0", "--versions needs --library"),
        ("run a.py --env DEV", "NAME=VALUE"),
        ("run --library x", "need a FILE"),
        ("run matrix.yaml", "a matrix with -f"),
        ("run b.py", "b.py is not a file"),
        ("check a.py --with x --python python3", "give one of them"),
        ("check a.py --with x>", "--with: 'x>' is not a requirement"),
    ],
)
def test_a_bad_option_is_named(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(write(tmp_path, {"a.py": ""}))
    assert cli.main(words.split()) == 2
    assert message in capsys.readouterr().err
