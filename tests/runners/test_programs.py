"""Scripts and notebooks, really run where a scenario file may stand."""

import json
import os
import sys

from explain.support import explain_known

from leakmatrix.model.records import Curve, Finding

# As a scenario its step would be clean, and its import would never end.
ENDLESS = """\
import time
size, kept = int(open("size.txt").read()), []
open("size.txt", "w").write("spoilt")
def step():
    return b"x" * size
while True:
    kept.append(step())
    time.sleep(0.02)
"""
CELLS = [
    "%matplotlib inline\nimport time, _store",
    "%%time\nfor i in range(40):\n    _store.keep(b'x' * (4_000_000 + i))\n    time.sleep(0.02)",
]
STORE = "KEPT = []\ndef keep(data):\n    KEPT.append(data)\n"


def book(cells):
    code = [{"cell_type": "code", "source": cell} for cell in cells]
    return json.dumps({"nbformat": 4, "nbformat_minor": 0, "metadata": {}, "cells": code})


def test_a_folder_may_hold_programs(project):
    project.matrix(memory="400 MiB")
    project.scenarios(
        endless=ENDLESS, short="print(sum(range(9)) + abs(1))\nmax(1, 2)", _store=STORE
    )
    size = project.write("scenarios/size.txt", "4000000")
    project.write("scenarios/my book.ipynb", book(CELLS))
    project.write("scenarios/torn.ipynb", book(CELLS)[:50])
    project.run("--python", sys.executable, expect=1)
    expected = {"endless": "leak", "my book": "leak", "short": "inconclusive", "torn": "error"}
    assert project.verdicts() == expected
    outcomes = project.outcomes()
    assert 3e6 < outcomes["endless"].findings[0].per_step < 5e6
    assert outcomes["my book"].loop == "my book.ipynb, cell 2, line 2"
    assert "torn.ipynb is not a notebook" in outcomes["torn"].reason
    assert size.read_text() == "4000000"


SAVES = """\
import ctypes, os
assert os.path.getsize("saved/best") > 1 << 26
open("saved/best", "w").write("spoilt")
ctypes.CDLL(None).fopen(b"saved/last", b"w")
os.remove("saved/first")
open("saved/next", "w").close()
raise SystemExit(7)
"""


def test_a_script_that_saves_spares_the_large_files_beside_it(project):
    files = [project.write(f"saved/{name}", "") for name in ("best", "first", "last")]
    for file in files:
        os.truncate(file, 1 << 27)
    assert "exited with 7" in project.run(project.write("a.py", SAVES), command="check", expect=3)
    assert {f: f.stat().st_size for f in file.parent.iterdir()} == dict.fromkeys(files, 1 << 27)


def test_one_file_needs_no_matrix(project):
    project.write("matrix.yaml", "not: [read")
    project.write("_helper.py", "while True: pass")
    said = project.run("_helper.py", "--python", sys.executable, expect=3)
    assert project.verdicts() == {"_helper": "error"}
    assert "is a helper's" in " ".join(said.split())
    project.run(project.out, expect=3, command="report")


def explain_program(file, loop, finding):
    curves = (Curve("heap", (0, 20), (0, 1), seconds=(0, 1)),)
    return explain_known(file, file.stem, finding, steps=20, loop=loop, curves=curves)


def test_a_script_too_short_for_the_tools_is_explained_by_its_rounds(project):
    lines = ["import os", "def main():", " kept = []", " for i in range(20):"]
    lines += ["  kept.append(bytes(50_000)), os.pipe()", "if __name__ == '__main__':", " main()"]
    file = project.write("short.py", "\n".join(lines))
    said = explain_program(file, "short.py:4", Finding("heap", 50_000, "bytes", 49e3, 51e3))
    assert "48.9 KiB: short.py:5" in said
    assert "2: pipe" in said
    assert file.read_text() in (project.folder / "out/reproduce.py").read_text()


def test_a_notebook_is_explained_in_its_cells(project):
    project.write("_store.py", STORE)
    file = project.write("book.ipynb", book(CELLS))
    held = Finding("heap", 4e6, "bytes", 4e6, 4e6, holder="_store.KEPT", stack=("_store.py:3",))
    said = explain_program(file, "book.ipynb, cell 2, line 2", held)
    assert "_store.KEPT\n      _store.py:3" in said
    assert "3.81 MiB: book.ipynb, cell 2, line 3" in said
