"""`leakmatrix explain` on planted leaks, and the reproducers that it writes."""

import fractions
import subprocess
import textwrap
from types import SimpleNamespace

import pytest
from environments.projects import cell, leakmatrix
from explain.support import FDS, explain_known, explained, growth, leak_of
from trees import write

from leakmatrix.commands._target import Target
from leakmatrix.commands.explain import _is_in_matrix
from leakmatrix.explain import causes, explanation, other_cells, reproducer
from leakmatrix.explain.write_up import add_since
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Curve, Finding, Outcome
from leakmatrix.model.sites import Distribution, Site
from leakmatrix.probe.sites import stacks
from leakmatrix.results import ownership
from leakmatrix.text import fenced

CLEAN = Outcome("loop", "clean", steps=100, reach={"fds": 0.01})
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

@scenario(controls={"dropped": {"keep": False}}, budget=1, steps=200)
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


@pytest.mark.slow
def test_it_names_the_c_function_and_the_reproducer_grows(tmp_path):
    source = (
        "import ctypes, os\nstep = ctypes.CDLL(os.path.dirname(__file__) + '/planted.so').compute"
    )
    write(tmp_path, {"planted.c": PLANTED, "case.py": source, "private.txt": "not to be sent"})
    subprocess.run(["cc", "-g", "-shared", "-fPIC", "planted.c", "-o", "planted.so"], cwd=tmp_path)
    text, out = explain(tmp_path / "case.py")
    assert "1, 3.91 KiB: make_scratch at planted.c:4\n      compute at planted.c:5" in text
    assert {path.name for path in out.iterdir()} == {"report.md", "reproduce.py"}
    assert "It needs planted.so," in text
    assert growth(out, "heap", tmp_path / "case.py") == pytest.approx(4016, rel=0.05)
    report = (out / "report.md").read_text()
    assert "make_scratch" in report
    assert "growth since the first step, in bytes or as a count\n " in report
    assert str(tmp_path) not in report


def test_a_native_stack_tells_whose_code_it_is_or_else_its_line_of_python():
    unknown, line = ("<unknown>", "<unknown>", 0), ("step", fractions.__file__, 7)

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
        Site("native", "native code without symbols", 1, 8, ("step at fractions.py:7",)),
        Site("native", "make at wrap.cpp:3", 1, 8, ("step at fractions.py:7",)),
    ]


@pytest.mark.slow
def test_it_names_the_holder_the_type_the_line_the_call_and_the_control(tmp_path):
    text, _ = explain(write(tmp_path, {"case.py": HOARD}) / "case.py")
    for line in (
        ": case.REGISTRY.caches[<str>], a list of case.Note",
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


@pytest.mark.slow
def test_one_lost_object_a_step_is_found_from_a_count_of_blocks_alone(tmp_path):
    source = (
        "import ctypes\ndef step():\n    ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytes(9)))"
    )
    file = write(tmp_path, {"case.py": source}) / "case.py"
    text = explain_known(file, "case", Finding("blocks", 1, "count", 1, 1), steps=40)
    assert "1, 42 B: case.py:3" in text
    assert "spread thin" not in text
    assert "# case leaks 1 blocks per step\n" in (tmp_path / "out/report.md").read_text()
    assert growth(tmp_path / "out", "heap") >= 32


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
    file = write(tmp_path, {"case.py": source}) / "case.py"
    ownership.write({tmp_path / "out/report.md": b"stale"})
    text = explain_known(file, "case", Finding("heap", 1e5, "bytes", 1e5, 1e5), steps=400)
    assert "only deferred: the memory is given back by letting the queued work finish" in text
    assert not list((tmp_path / "out").iterdir())


def test_leaks_that_share_a_site_are_one_cause():
    def leak(name, *sites):
        return explained(leak_of("/project/sweep.py", name), sites=sites)

    def holder(path, items):
        return Site("holder", f"{path}, a list of {items}", 1, holder=path)

    def native(line, *frames):
        return Site("native", frames[0], 1, 64, (*frames[1:], f"<lambda> at sweep.py:{line}"))

    groups = causes.group(
        [
            leak("a", holder("lib.CACHE", "int")),
            leak("b", native(2, "grab at x.c:1", "make at x.c:9")),
            leak("c", holder("lib.CACHE", "str")),
            leak("d", native(4, "grab at x.c:1", "make at x.c:9")),
            leak("e", native(5, "grab at x.c:1", "copy at x.c:30")),
            leak("f", native(6, "malloc, through ctypes")),
            leak("g", native(7, "malloc, through ctypes")),
            leak("h", holder("step.<closure>.kept", "int")),
            leak("i", holder("step.<closure>.kept", "int")),
        ]
    )
    names = ["".join(each.outcome.scenario for each in group) for group in groups]
    assert names == ["ac", "bd", "e", "f", "g", "h", "i"]


NNLS = Site("native", "solve at nnls.c:9", 1, 8000, ("nnls at scipy/optimize/_nnls.py:93",))
ONES = ("ones at numpy/_core/numeric.py:5", "run at yaml/x.py:1", "step at case.py:6")


@pytest.mark.parametrize(
    ("sites", "library"),
    [
        ([NNLS], "scipy"),
        ([Site("holder", "psutil._cache, a list of int", 1, 32), NNLS], "scipy"),
        ([Site("holder", "yaml.SEEN, a list of numpy.ndarray", 1, 8000), NNLS], "pyyaml"),
        ([Site("native", "calloc at alloc.c:1", 1, 80, ONES)], "pyyaml"),
        ([Site("native", "native code without symbols", 1, 80, ("step at case.py:4",))], "scipy"),
        ([Site("native", "malloc, through ctypes", 1, 80, ("step at case.py:6",))], None),
        ([Site("line", "case.py:6", 1, 80, ("_pytest/python.py:1",))], None),
        ([], None),
    ],
)
def test_the_library_is_the_one_that_the_sites_name(tmp_path, sites, library):
    source = "import psutil as p\nfrom scipy.a import b as f\ndef step():\n f()\n p.pids()\n g()"
    file = write(tmp_path, {"case.py": source}) / "case.py"
    modules = {"pyyaml": "yaml", "pytest": "_pytest"} | {n: n for n in ("numpy", "psutil", "scipy")}
    installed = {name: Distribution(name, (module,)) for name, module in modules.items()}
    leak = leak_of(file, "case", Finding("heap", 8000, "bytes", 8000, 8000))
    assert causes.library_of(explained(leak, sites=sites, distributions=installed)) == library


def test_a_control_is_compared_as_everywhere_else():
    def control(label, rate=None, reach=0.01):
        found = (Finding("fds", rate, "count", rate, rate),) if rate else ()
        verdict = "leak" if rate else "clean"
        return Outcome(f"loop[{label}]", verdict, steps=100, reach={"fds": reach}, findings=found)

    controls = [control("a"), control("b", reach=5), control("c", 0.5), control("d", 1)]
    assert [*explained(leak_of("loop.py"), controls=controls).effects()] == [
        "a: stops it",
        "b: could not tell (clean)",
        "c: reduces it (0.5 fds per step)",
        "d: no effect (1 fds per step)",
    ]


def test_other_cells_are_judged_nearest_first_until_one_is_clean():
    cells = [
        cell(axes=Axes(id=f"{version}-{python}", library="a", version=version, python=python))
        for version in "123"
        for python in ("3.12", "3.13")
    ]
    leak, asked = Outcome("loop", "leak", findings=(FDS,)), []

    def judge(each):
        asked.append(each.axes.id)
        return [CLEAN if each.axes.version == "2" else leak]

    text = other_cells.nearest_clean(cells[0].axes, leak, cells, {}, judge, 4)
    assert text == "The same loop is clean with version 2 in place of 1."
    assert asked == ["1-3.13", "2-3.12"]
    assert "also leaks with Python 3.13." in other_cells.nearest_clean(
        cells[0].axes, leak, cells, {}, judge, 1
    )


NEEDY = """\
from leakmatrix import scenario
TABLE = bytes(20 << 20)
bytes(90 << 20)

def scratch():
    return bytes(8 << 20)

needy = scenario(steps=48)(lambda: lambda: scratch())
"""


def test_a_clean_scenario_has_its_peaks_listed_by_line(tmp_path):
    text, out = explain(write(tmp_path, {"needy.py": NEEDY}) / "needy.py", code=0)
    start, steps = text.split("the steps' peak")
    assert "90 MiB: <module> at needy.py:3" in start
    assert "20 MiB: <module> at needy.py:2" in steps
    assert "8 MiB: scratch at needy.py:6\n      <lambda> at needy.py:8" in steps
    assert "90 MiB" not in steps
    assert "No leak showed" in text
    assert not out.exists()


def test_an_error_is_not_called_no_leak_and_its_text_is_not_shown(tmp_path):
    source = "def step(): print('hunter' + '2'); raise KeyError('hunter' + '3')"
    said = "".join(leakmatrix("explain", write(tmp_path, {"a.py": source}) / "a.py", code=3))
    assert "KeyError" in said
    assert "Could not tell" in said
    assert "No leak" not in said
    assert "hunter" not in said


def test_the_folders_matrix_is_used_if_it_has_the_file(tmp_path, monkeypatch):
    matrix = "drivers: [100]\nlibraries: {card: {package: none, gpu: true, scenarios: a.py}}"
    monkeypatch.chdir(write(tmp_path, {"matrix.yaml": matrix, "a.py": "", "b.py": ""}))
    assert "card_" in leakmatrix("explain", "a.py", code=3)[1]  # which cannot run here
    assert not _is_in_matrix(Target.parse("b.py", None))


def test_a_report_that_is_not_ours_is_neither_replaced_nor_added_to(tmp_path):
    write(tmp_path, {"a.py": "", "out/report.md": "mine"})
    said = leakmatrix("explain", tmp_path / "a.py", "--out", tmp_path / "out", code=2)[1]
    assert "out/report.md" in said
    assert not add_since(tmp_path / "out", "since 1.0")
    assert (tmp_path / "out/report.md").read_text() == "mine"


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
    leak = explained(leak_of(tmp_path / "case.py", name), in_program="Program" in source)
    write(tmp_path / "out", reproducer.files_for(leak, is_test=False))
    assert growth(tmp_path / "out", "fds", tmp_path / "case.py") == 1


def test_the_nearest_clean_cell_differs_on_the_fewest_axes():
    def axes(library, version, icd):
        return Axes(id=f"{library}_{version}_{icd}", library=library, version=version, icd=icd)

    def nearest(scenario="loop"):
        leak = leak_of("loop.py", scenario)
        return other_cells.nearest_clean(axes("a", "2", "nvidia"), leak, [], measured, None, 4)

    measured = {}
    other_cells.add(measured, axes("a", "1", "pocl"), [CLEAN])
    other_cells.add(measured, axes("a", "2", "pocl"), [Outcome("loop", "inconclusive")])
    other_cells.add(measured, axes("b", "2", "nvidia"), [CLEAN])
    blind = Outcome("loop", "clean", reach={"heap": 1}, blind={"fds": "no"})
    other_cells.add(measured, axes("a", "0", "nvidia"), [blind])
    assert nearest().endswith("with version 1 in place of 2, ICD pocl in place of nvidia.")
    other_cells.add(measured, axes("a", "/home/me/a", "nvidia"), [CLEAN])
    assert nearest().endswith("with version a source build in place of 2.")
    assert nearest("another") == ""


def test_no_text_closes_its_code_block():
    assert fenced("a\n````\nb") == "`````\na\n````\nb\n`````"


@pytest.mark.parametrize(
    ("cache_until", "least", "most"), [(0, 5000, 8000), (30_000, 30_000, 34_000)]
)
def test_the_warm_up_lasts_until_the_growth_is_steady(cache_until, least, most):
    steps = tuple(range(0, 100_001, 2000))
    curve = Curve("heap", steps, tuple(100 * n + 500 * min(n, cache_until) for n in steps))
    finding = Finding("heap", 100, "bytes", 100, 100)
    leak = leak_of("loop.py", "loop", finding, steps=100_000, curves=(curve,))
    assert least <= explanation._plan(leak).warm_up <= most
