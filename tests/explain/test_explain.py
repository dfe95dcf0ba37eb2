"""`leakmatrix explain` on planted leaks, and the reproducers that it writes."""

import platform
import subprocess
import sys
import textwrap
from dataclasses import replace
from types import SimpleNamespace

import pytest
from environments.projects import cell, leakmatrix
from trees import write

from leakmatrix.commands._target import Target
from leakmatrix.explain import causes, earlier, explanation, other_cells, reproducer
from leakmatrix.explain.explanation import Explanation
from leakmatrix.explain.write_up import write_up
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.model.sites import Site
from leakmatrix.probe.sites import stacks
from leakmatrix.runners.probing import Judged, in_environment
from leakmatrix.text import fenced

FDS = Finding("fds", 1, "count", 1, 1)
PLANTED = """
#include <stdlib.h>
void *volatile last;
static void make_scratch(void) { last = malloc(4000); }
void compute(void) { free(malloc(9000)); make_scratch(); }
"""
HOARD = """
import os
import pyopencl as cl
from leakmatrix import scenario

class Note:
    pass

class Registry:
    def __init__(self):
        self.caches = {"notes": []}

REGISTRY = Registry()

@scenario(controls={"dropped": {"keep": False}}, budget=1)
def hoard(keep=True):
    context = cl.create_some_context(interactive=False)

    def step():
        note = Note()
        note.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
        note.file = open(os.devnull, "rb", buffering=0)
        if keep:
            REGISTRY.caches["notes"].append(note)

    yield step
"""


def explain(file, code=1):
    out = file.parent / "out"
    return leakmatrix("explain", file, "--out", out, code=code)[0], out


def growth(script, meter):
    """A meter's growth a step, by a reproducer that can import nothing but the standard library."""
    printed = subprocess.check_output(
        [sys.executable, "-S", script], cwd=script.parent, env={"PYTHONMALLOC": "malloc"}, text=True
    )
    _, names, *_, last = printed.replace(",", "").splitlines()
    row = dict(zip(names.split(), map(int, last.split()), strict=True))
    return row[meter] / row["steps"]


@pytest.mark.slow
def test_it_names_the_c_function_and_the_reproducer_grows(tmp_path):
    source = (
        "import ctypes, os\nstep = ctypes.CDLL(os.path.dirname(__file__) + '/planted.so').compute"
    )
    write(tmp_path, {"planted.c": PLANTED, "case.py": source, "private.txt": "not to be sent"})
    subprocess.run(["cc", "-g", "-shared", "-fPIC", "planted.c", "-o", "planted.so"], cwd=tmp_path)
    text, out = explain(tmp_path / "case.py")
    assert "1, 3.91 KiB: make_scratch at planted.c:4\n      compute at planted.c:5" in text
    assert {path.name for path in out.iterdir()} == {"planted.so", "report.md", "reproduce.py"}
    assert growth(out / "reproduce.py", "heap") == pytest.approx(4016, rel=0.05)
    report = (out / "report.md").read_text()
    assert "make_scratch" in report
    assert "growth since the first step, in bytes or as a count\n " in report
    assert str(tmp_path) not in report


def test_a_native_stack_tells_whose_code_it_is_or_else_its_line_of_python():
    unknown, line = ("<unknown>", "<unknown>", 0), ("step", "case.py", 7)

    def record(*native):
        return SimpleNamespace(
            size=80,
            n_allocations=10,
            stack_trace=lambda: [line],
            hybrid_stack_trace=lambda: [*native, line],
        )

    wheel = record(("operator new(unsigned long)", "new_op.cc", 50), unknown, unknown)
    interpreter = record(("PyObject_Malloc", "Objects/obmalloc.c", 801), unknown)
    bound = record(("make", "wrap.cpp", 3), ("_FUN", "nanobind/nb_func.h", 286))
    assert stacks._sites([wheel, interpreter, bound], 10) == [
        Site("native", "native code without symbols", 1, 8, ("step at case.py:7",)),
        Site("native", "make at wrap.cpp:3", 1, 8, ("step at case.py:7",)),
    ]


@pytest.mark.slow
def test_it_names_the_holder_the_type_the_line_the_call_and_the_control(tmp_path):
    text, _ = explain(write(tmp_path, {"case.py": HOARD}) / "case.py")
    for line in (
        ": case.REGISTRY.caches['notes'], a list of case.Note",
        "1, 4 KiB: clCreateBuffer\n      step at case.py:21",
        "1: case.Note",
        " B: case.py:20",
        "1: /dev/null",
        "Control dropped: stops it",
    ):
        assert line in text
    assert "leakmatrix" not in text.replace(str(tmp_path), "")


@pytest.mark.slow
def test_malloc_and_free_through_ctypes_are_both_seen(tmp_path):
    source = """
import ctypes
libc = ctypes.CDLL("libc.so.6")
libc.strdup.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def step():
    libc.free(libc.strdup(b"x" * 9000))
    libc.malloc(1 << 20)
"""
    text, _ = explain(write(tmp_path, {"case.py": source}) / "case.py")
    assert "(per step):\n  1, 1 MiB: malloc, through ctypes\n      step at case.py:7\n\n" in text


def explain_known(target, scenario, rate, steps):
    """As the command does once it has the verdict."""
    found = (Finding("heap", rate, "bytes", rate, rate),)
    leak = Outcome(scenario, "leak", file=str(target.file), steps=steps, findings=found)
    place = in_environment(sys.executable)
    job = target.job(place.job)
    judged = Judged(identity=Identity(python=platform.python_version()), outcomes=(leak,))
    explained = explanation.explain(place, job, judged, leak)
    return write_up(place, job, None, explained, [], "", target.file.parent / "out")


@pytest.mark.slow
def test_a_test_is_explained_by_its_id(tmp_path):
    source = "KEPT = []\ndef test_other(): pass\ndef test_keeps(): KEPT.append(bytearray(1 << 20))"
    file = write(tmp_path, {"test_it.py": source}) / "test_it.py"
    target = Target.parse(f"{file}::test_keeps", None)
    text = explain_known(target, "test_it.py::test_keeps", 1 << 20, steps=20)
    assert ": test_it.KEPT, a list of bytearray" in text
    report = (tmp_path / "out/report.md").read_text()
    assert "growth since the first step, in bytes or as a count\n " in report
    assert str(tmp_path) not in report


@pytest.mark.slow
def test_work_that_is_only_queued_gets_no_bug_report(tmp_path):
    source = """
import queue, threading, time
JOBS, LAST = queue.Queue(), [0]
def when_idle():
    while not time.sleep(0.01):
        while time.monotonic() - LAST[0] > 0.15 and not JOBS.empty():
            JOBS.get()
threading.Thread(target=when_idle, daemon=True).start()
def step():
    LAST[0] = time.monotonic()
    JOBS.put(bytearray(100_000))
"""
    file = write(tmp_path, {"case.py": source, "out/report.md": "stale"}) / "case.py"
    text = explain_known(Target.parse(str(file), None), "case", 100_000, steps=400)
    assert "only deferred: the memory is given back by letting the queued work finish" in text
    assert not list((tmp_path / "out").iterdir())


def test_leaks_that_share_a_site_are_one_cause():
    def leak(name, *sites):
        outcome = Outcome(name, "leak", file="/project/sweep.py")
        return Explanation(outcome=outcome, identity=Identity(), sites=sites)

    def native(line, *frames):
        return Site("native", frames[0], 1, 64, (*frames[1:], f"<lambda> at sweep.py:{line}"))

    groups = causes.group(
        [
            leak("a", Site("holder", "lib.CACHE, a list of int", 1)),
            leak("b", native(2, "grab at x.c:1", "make at x.c:9")),
            leak("c", Site("holder", "lib.CACHE, a list of str", 1)),
            leak("d", native(4, "grab at x.c:1", "make at x.c:9")),
            leak("e", native(5, "grab at x.c:1", "copy at x.c:30")),
            leak("f", native(6, "malloc, through ctypes")),
            leak("g", native(7, "malloc, through ctypes")),
            leak("h", Site("holder", "step.<closure>.kept, a list of int", 1)),
            leak("i", Site("holder", "step.<closure>.kept, a list of int", 1)),
        ]
    )
    names = ["".join(each.outcome.scenario for each in group) for group in groups]
    assert names == ["ac", "bd", "e", "f", "g", "h", "i"]


def test_other_cells_are_judged_nearest_first_until_one_is_clean():
    cells = [
        cell(axes=Axes(id=f"{version}-{python}", library="a", version=version, python=python))
        for version in "123"
        for python in ("3.12", "3.13")
    ]
    leak, asked = Outcome("loop", "leak", findings=(FDS,)), []

    def judge(each):
        asked.append(each.axes.id)
        return [Outcome("loop", "clean") if each.axes.version == "2" else leak]

    text = other_cells.nearest_clean(cells[0], leak, cells, {}, judge, 4)
    assert text == "The same loop is clean with version 2 in place of 1 (2-3.12)."
    assert asked == ["1-3.13", "2-3.12"]
    assert "also leaks in 1-3.13" in other_cells.nearest_clean(cells[0], leak, cells, {}, judge, 1)


def test_a_clean_scenario_has_nothing_to_explain(tmp_path):
    text, out = explain(write(tmp_path, {"idle.py": "def step(): pass"}) / "idle.py", code=0)
    assert "nothing to explain" in text
    assert not out.exists()


def test_an_unknown_scenario_is_named(tmp_path):
    file = write(tmp_path, {"idle.py": "def step(): pass"}) / "idle.py"
    assert "no such scenario, only idle" in leakmatrix("explain", file, "--scenario=x", code=3)[1]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        (
            "opens",
            '''
            """A docstring."""
            from __future__ import annotations
            import leakmatrix as lm, os
            from _helper import open_one

            @lm.scenario(link="https://example.org")
            def opens():
                yield open_one

            if __name__ == "__main__":
                raise SystemExit("this must not run")
            ''',
        ),
        (
            "fails at last",
            """
            from leakmatrix import drain, sweep
            from _helper import open_one

            waiting = []
            drain(lambda: [open_one() for _ in range(len(waiting)) if waiting.pop()])
            sweep({"fails at last": lambda: waiting.append(1) or 1 / 0}, raises=ZeroDivisionError)
            """,
        ),
        (
            "case",
            """
            from leakmatrix import Program, scenario as mark

            LOOP = "while read n <&3; do exec {fd}</dev/null; echo 0 >&3; done"

            @mark
            def case():
                return Program(["/bin/bash", "-c", LOOP])
            """,
        ),
    ],
)
def test_each_form_of_scenario_runs_without_leakmatrix(tmp_path, name, source):
    helper = (
        "import os\nfrom leakmatrix import require\nrequire(1, '')\nopen_one = lambda: os.dup(0)"
    )
    write(tmp_path, {"case.py": textwrap.dedent(source), "_helper.py": helper})
    outcome = Outcome(name, "leak", findings=(FDS,))
    files = reproducer.files_for(
        tmp_path / "case.py", outcome, steps=50, in_program="Program" in source
    )
    write(tmp_path / "out", {path: data.decode() for path, data in files.items()})
    assert growth(tmp_path / "out" / "reproduce.py", "fds") == 1


def test_the_nearest_clean_cell_differs_on_the_fewest_axes():
    def axes(library, version, icd):
        return Axes(id=f"{library}_{version}_{icd}", library=library, version=version, icd=icd)

    seen = {}
    for where, verdict in [
        (axes("a", "1", "pocl"), "clean"),
        (axes("a", "2", "pocl"), "inconclusive"),
        (axes("b", "2", "nvidia"), "clean"),
    ]:
        earlier.add(seen, where, [Outcome("loop", verdict)])
    leaking, leak = axes("a", "2", "nvidia"), Outcome("loop", "leak", findings=(FDS,))
    assert earlier.nearest_clean(seen, leaking, leak).id == "a_1_pocl"
    earlier.add(seen, axes("a", "0", "nvidia"), [Outcome("loop", "clean", blind={"fds": "no"})])
    earlier.add(seen, axes("a", "3", "nvidia"), [Outcome("loop", "clean")])
    assert earlier.nearest_clean(seen, leaking, leak).id == "a_3_nvidia"
    assert earlier.nearest_clean(seen, leaking, replace(leak, scenario="another")) is None


def test_no_text_closes_its_code_block():
    assert fenced("a\n````\nb") == "`````\na\n````\nb\n`````"
