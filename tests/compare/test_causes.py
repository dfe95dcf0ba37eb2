"""The stack in the comment, its marks, and `explain` after `compare`."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from compare import library
from compare.library import SOURCE, commit
from trees import write

from leakmatrix import cli
from leakmatrix.commands import explain
from leakmatrix.compare import causes
from leakmatrix.compare.cells import Checkout
from leakmatrix.compare.changes import FUNCTION, LINE, Changes

C = """\
int other(void) {
    return malloc(1);
}

int Pool::take(int size)
{
    if (size) {
        p = malloc(size);
    }
#ifdef TIDY
    free(p);
#endif
}
"""
PYTHON = """\
class Store:
    def put(self):
        self.kept.append([])
        self.trim()

    def get(self):
        return []
"""


@pytest.fixture
def top(tmp_path, monkeypatch):
    library.create(tmp_path / "tiny", other=0)
    monkeypatch.chdir(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "frame", "mark"),
    [
        ("    free(p);\n", "", "Pool::take at pool.cc:8", FUNCTION),
        ("    free(p);\n", "", "other at pool.cc:2", ""),
        ("    free(p);\n", "", "in_libc at pool.cc:8", ""),
        ("    free(p);\n", "", "Pool::take at elsewhere/pool.cc:8", ""),
        ("malloc(size)", "calloc(1, size)", "Pool::take at src/pool.cc:8", LINE),
        ("malloc(1)", "0", "Pool::take at pool.cc:8", ""),
        ("        self.trim()\n", "", "lib/store.py:3", FUNCTION),
        ("        self.trim()\n", "", "get at lib/store.py:6", ""),
        ("return []", "return {}", "put at lib/store.py:3", ""),
        ("return []", "return {}", "clCreateBuffer", ""),
    ],
)
def test_a_frame_in_the_diff(top, tmp_path, newline, old, new, frame, mark):
    files = {"src/pool.cc": C, "src/lib/store.py": PYTHON}
    write(tmp_path / "base", files)
    write(
        top, {name: text.replace(old, new).replace("\n", newline) for name, text in files.items()}
    )
    assert Changes(Checkout(top, tmp_path / "base")).mark(frame) == mark


def compare():
    code = cli.main(["compare", "HEAD", "--quick", "--python", sys.executable])
    return code, Path("reports/compare/comment.md").read_text()


CONTROLLED = """\
import leakmatrix, tiny

@leakmatrix.scenario(controls={"idle": {"calls": 0}}, steps=200)
def other(calls=1):
    return lambda: [tiny.other("pass" + "word-4711") for _ in range(calls)]
"""


def test_the_comment_names_the_cause_and_explain_goes_on_from_there(top, monkeypatch, capsys):
    text = "KEPT = []\n\n\ndef other(data):\n    KEPT.append({data: data * 99})\n"
    commit(top, {SOURCE: text + "    KEPT.clear()\n", "scenarios/other.py": CONTROLLED})
    write(top, {SOURCE: text})
    code, comment = compare()
    assert (code, "4711" in comment) == (1, False)
    assert re.search(
        r"held by tiny.KEPT\n.*\n> other at tiny/__init__.py:5  <- changed function\n  ", comment
    )
    (stored,) = Path("reports/compare").rglob("*.leakmatrix.json")
    assert json.loads(stored.read_text())["outcomes"][0]["findings"][0]["stack"]

    judge, judged = explain._judge, []

    def noting(*arguments):
        found = judge(*arguments)
        judged.extend(outcome.scenario for outcome in found.outcomes)
        return found

    monkeypatch.setattr(explain, "_judge", noting)
    (line,) = re.findall(r"leakmatrix (explain .*)", comment)
    command = [*shlex.split(line), "--python", sys.executable]
    assert (cli.main(command), judged) == (1, ["other[idle]"])
    assert "Control idle: stops it" in capsys.readouterr().out
    write(top, {SOURCE: text + "    KEPT.pop()\n"})
    assert cli.main(command) == 0


def test_a_failure_to_find_the_stack_leaves_the_verdict(top, monkeypatch):
    monkeypatch.setattr(causes, "explain", lambda *_, **__: 1 / 0)
    commit(top, {"scenarios/other.py": CONTROLLED.replace('"pass" + "word-4711"', "")})
    write(top, {SOURCE: library.source(other=2000)})
    code, comment = compare()
    assert (code, "no stack was found" in comment) == (1, True)
