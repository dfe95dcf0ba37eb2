"""Notebooks as people save them, and what a file says that it needs."""

import json
import subprocess
import sys

import pytest

from leakmatrix.errors import UsageError
from leakmatrix.matrix import notebook
from leakmatrix.matrix.needs import declared

CELLS = [
    "!pip install -q 'tiny==1.0' other[extra] > /dev/null  # it's needed\n%pip install -r more.txt",
    "%matplotlib inline\n%who\nfrom __future__ import annotations\nimport os\nos.path?",
    "%%writefile made.py\nWORD = 'written'",
    "%%bash\napt-get install -y nothing\necho shell > from-bash",
    "%%html\n<b>it's not Python</b>",
    "# a comment first\n%%time\nrest = (7\n% 4)\ntext = '''\n!kept\n%kept\n'''\nsame = (1\n!= 1)",
    "for n in range(2):\n    !echo {n} \\\n      $n >> counted\n    %time last = n",
    "%env COLOUR=red\nlines = !cat counted from-bash\n%timeit -n 1 -r 1 once = 1\n%run made.py",
    "  import asyncio, beside\n  slept = await asyncio.sleep(0, 'awaited')",
    "get_ipython().run_line_magic('x', '')",
    "display([rest, text, same, last, lines, os.environ['COLOUR'], once, WORD, slept])",
]


def save(path, cells, encoding="utf-8", **metadata):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    words = {"cell_type": "markdown", "source": ["while True: café"]}
    book = {"nbformat": 4, "nbformat_minor": 0, "metadata": metadata, "cells": [words, *code]}
    path.write_text(json.dumps(book, ensure_ascii=False), encoding)
    return path


def run(file):
    with notebook.as_script(file) as script:
        command = [sys.executable, script, file.parent]
        done = subprocess.run(command, cwd=file.parent, capture_output=True, text=True, timeout=60)
        return done.stdout, notebook.in_cells(done.stderr, script)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_it_does_what_run_all_does_and_installs_nothing(tmp_path, encoding):
    (tmp_path / "beside.py").touch()
    file = save(tmp_path / "my book.ipynb", CELLS, encoding)
    values = [
        3,
        "\n!kept\n%kept\n",
        False,
        1,
        ["0 0", "1 1", "shell"],
        "red",
        1,
        "written",
        "awaited",
    ]
    assert run(file) == (f"{values}\n", "")
    assert declared(file).requirements == ("tiny==1.0", "other[extra]")


@pytest.mark.parametrize("line", ["1 / 0", "await (1 / 0)"])
def test_a_failure_names_its_cell_and_line(tmp_path, line):
    _, errors = run(save(tmp_path / "book.ipynb", ["x = 1", f"%%time\n\n{line}"]))
    assert "File book.ipynb, cell 3, line 3, in" in errors


def test_what_cannot_be_run_is_named(tmp_path):
    for cells, metadata, message in [
        (["%%cython\ncdef int x"], {}, "book.ipynb, cell 2: %%cython needs IPython"),
        ([], {"kernelspec": {"language": "julia"}}, "in julia, not in Python"),
    ]:
        with pytest.raises(UsageError, match=message):
            notebook.source_of(save(tmp_path / "book.ipynb", cells, **metadata))
    (tmp_path / "book.ipynb").write_text('{"nbformat": 4, "cells": [{"cell_type": "Code"}]}')
    with pytest.raises(UsageError, match="cell 1: unknown cell_type 'Code'"):
        notebook.source_of(tmp_path / "book.ipynb")
    for text in ("", "<html>", "[]", "{}", '{"nbformat": 4, "cells": 1}', '{"nbformat": 9}'):
        (tmp_path / "book.ipynb").write_text(text)
        with pytest.raises(UsageError, match="is not a notebook that can be read"):
            notebook.source_of(tmp_path / "book.ipynb")


def test_the_header_gives_way_to_options(tmp_path):
    lines = ["# /// script", '# requires-python = "<3.12"', "#", "# dependencies = ["]
    lines += ['#   "A_b>1", "c==2", "d",', "# ]", "# ///", "# a comment", "# ///"]
    (file := tmp_path / "a.py").write_text("\r\n".join(lines), "utf-8-sig")
    needs = declared(file, ["a-B<1"], "C")
    assert (needs.requirements, str(needs.python)) == (("d", "a-B<1"), "<3.12")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("# dependencies = [a]\n# ///", "at line 2"),
        ('# dependencies = "a"\n# ///', "Expected `array`"),
        ('# requires-python = "3"\n# ///', "Invalid specifier"),
        ("# dependencies = []\nimport a", "up to `# ///`"),
        ('# tool.uv.sources.mine = {path = ".."}\n# ///', "--with 'mine @ SOURCE'"),
    ],
)
def test_a_bad_header_is_named(tmp_path, lines, message):
    (file := tmp_path / "a.py").write_text(f"# /// script\n{lines}\n")
    with pytest.raises(UsageError, match=message):
        declared(file)
