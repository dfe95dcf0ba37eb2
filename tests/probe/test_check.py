"""`leakmatrix check` on real processes: each meter, the scenario form, and bad behaviour."""

import contextlib
import gzip
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from leakmatrix.model.protocol import Job
from leakmatrix.runners.probing import in_environment

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads" / "basic"
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
MIB = 1 << 20


def run_check(path, *flags, **variables):
    command = [sys.executable, "-m", "leakmatrix", "check", str(path), *flags]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def results_of(path, *flags, **variables):
    done = run_check(path, "--json", *flags, **variables)
    return done.returncode, {row["scenario"]: row for row in json.loads(done.stdout)}


@pytest.fixture
def check(tmp_path):
    def check(source, *flags, **variables):
        (tmp_path / "case.py").write_text(textwrap.dedent(source))
        return results_of(tmp_path / "case.py", *flags, **variables)

    return check


@pytest.mark.parametrize(
    ("name", "meter", "rate"),
    [
        ("leak_malloc_16b", "heap", 32),
        ("leak_python_list", "heap", 88),
        ("leak_child_process", "heap", 16_500),
        ("leak_mmap_untouched", "mapped", 65_536),
        ("leak_fds", "fds", 1),
        ("leak_threads", "threads", 1),
        ("leak_cl_events", "cl-objects", 1),
        ("leak_cl_buffers_unwritten", "cl-objects", 1),
    ],
)
def test_each_meter_names_its_leak(name, meter, rate):
    code, results = results_of(WORKLOADS / f"{name}.py")
    first = results[name]["findings"][0]
    assert (code, first["meter"]) == (1, meter)
    assert first["per_step"] == pytest.approx(rate, rel=0.1)


@pytest.mark.parametrize("name", ["clean_lru_5000", "clean_gc_cycles", "clean_cl_event_window"])
def test_a_clean_states_its_steps_and_its_reach(name):
    code, results = results_of(WORKLOADS / f"{name}.py")
    assert (code, results[name]["verdict"]) == (0, "clean")
    assert results[name]["steps"] > 5000
    assert results[name]["reach"]["heap"] <= 16


def test_malloc_looked_up_in_libc_itself_is_seen(check):
    _, results = check("import ctypes\nc = ctypes.CDLL('libc.so.6')\ndef step(): c.malloc(40)")
    assert results["case"]["findings"][0]["per_step"] == pytest.approx(48, rel=0.01)


@pytest.mark.parametrize(
    ("every", "finalizer"),
    [
        (1, "pass"),
        (1, "self.free.append(self.buffer)"),
        (1, "self.free.append(self.buffer); self.cycle = None"),
        (50, "pass"),
        (50, "self.free.append(self.buffer)"),
    ],
)
def test_buffers_that_wait_for_the_collector_are_a_finding_of_their_own(check, every, finalizer):
    _, results = check(f"""
        import itertools
        from leakmatrix import scenario

        class Owner:
            free = []
            def __init__(self, size):
                self.buffer = self.free.pop() if self.free else bytes(size)
                self.cycle = self
            def __del__(self):
                {finalizer}

        @scenario(budget=3, controls={{"small": {{"size": 4096}}}})
        def cycles(size=1 << 19):
            steps = itertools.count()
            return lambda: next(steps) % {every} or Owner(size)
    """)
    (finding,) = results["cycles"]["findings"]
    assert finding["kind"] == "uncollected"
    assert finding["peak"] > 100 * MIB
    assert finding["per_step"] == pytest.approx((1 << 19) / every, rel=0.1)
    assert results["cycles[small]"]["verdict"] == "clean"


@pytest.mark.parametrize("off", ["gc.disable()", "gc.set_threshold(0)"])
def test_garbage_is_a_leak_where_the_collector_is_off(check, off):
    _, results = check(f"import gc\n{off}\ndef step():\n    cycle = []\n    cycle.append(cycle)")
    assert results["case"]["findings"][0]["kind"] == "growth"


def test_garbage_that_hangs_on_a_frozen_object_is_no_leak(check):
    _, results = check("""
        from leakmatrix import scenario

        class Link:
            def __init__(self):
                self.cycle, self.data = self, bytes(100)

        @scenario(budget=2)
        def chain():
            last = [Link()]
            def step():
                last[0].next = last[0] = Link()
            return step
    """)
    assert results["chain"]["verdict"] == "clean"


def test_descriptors_that_wait_for_the_collector_are_a_finding(check):
    _, results = check(
        """
        import os

        class Reader:
            def __init__(self):
                self.file, self.cycle = os.open(os.devnull, os.O_RDONLY), self
            def __del__(self):
                os.close(self.file)

        from leakmatrix import scenario

        @scenario(steps=200)
        def case():
            return Reader
        """
    )
    (finding,) = results["case"]["findings"]
    assert (finding["meter"], finding["kind"]) == ("fds", "uncollected")


CONTAINERS = """
    import collections, ctypes, functools, itertools, queue
    from leakmatrix import scenario

    libc, keys = ctypes.CDLL(None), itertools.count()
    RECENT = collections.deque(maxlen=50_000)

    @scenario(steps=1000, controls={{"and a leak": {{"lost": True}}}})
    def case(lost=False):
        load = functools.lru_cache(50_000)(lambda key: bytearray(1000))
        backlog, vast = queue.Queue(50_000), collections.deque(maxlen=10**9)
        def step():
            {}
            lost and libc.malloc(56)
        return step
"""


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("load(next(keys))", "lru_cache(maxsize=50000)"),
        ("RECENT.append(bytes(1000))", "deque(maxlen=50000) RECENT"),
        ("backlog.put(bytes(1000))", "Queue(maxsize=50000)"),
    ],
)
def test_a_container_with_a_bound_is_no_leak_and_hides_none(check, statement, name):
    _, results = check(CONTAINERS.format(statement))
    assert results["case"]["verdict"] == "clean"
    assert name in results["case"]["notes"][0]
    assert "full at about step 50,000" in results["case"]["notes"][0]
    assert results["case[and a leak]"]["findings"][0]["per_step"] == pytest.approx(64, rel=0.1)


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("vast.append(bytes(1000))", "leak"),
        ("RECENT.append(bytes(1000)); RECENT[next(keys)]", "inconclusive"),
        ("load(n := next(keys)).extend(bytes(n * n // 100))", "inconclusive"),
    ],
)
def test_a_bound_does_not_excuse_every_container(check, statement, verdict):
    assert check(CONTAINERS.format(statement))[1]["case"]["verdict"] == verdict


def test_only_a_leak_that_would_fail_the_run_gets_a_second_process(tmp_path):
    (tmp_path / "case.py").write_text(
        textwrap.dedent(f"""
        from leakmatrix import scenario

        def leak(name):
            with open({str(tmp_path / "starts")!r}, "a") as file:
                print(name, file=file)
            kept = []
            return lambda: kept.append(bytes(1000))

        @scenario(steps=200, controls={{"twin": {{"name": "control"}}}})
        def unknown(name="unknown"): return leak(name)
        @scenario(steps=200)
        def known(): return leak("known")
        @scenario(steps=200)
        def worse(): return leak("worse")
        """)
    )
    known = (("KNOW*", {"heap": 2000}), ("worse", {"heap": 500}))
    job = Job(files=(str(tmp_path / "case.py"),), known=known)
    place = in_environment(sys.executable)
    with contextlib.closing(place.launcher):
        outcomes = [record.outcome for record in place.records(job) if record.outcome]
    assert [(each.verdict, each.steps) for each in outcomes] == [("leak", 200)] * 4
    assert [each.expected for each in outcomes] == [False, True, True, False]
    starts = (tmp_path / "starts").read_text().split()
    assert starts == ["unknown", "unknown", "control", "known", "worse", "worse"]


def test_a_quick_pass_only_suspects(check):
    source = """
        import itertools
        calls, cache = itertools.count(), {}
        def step(): cache[next(calls) % 5000] = bytes(1000)
    """
    code, results = check(source, "--quick")
    assert (code, results["case"]["verdict"], results["case"]["quick"]) == (0, "clean", False)


def test_a_trace_holds_the_samples_of_the_run(check, tmp_path):
    _, results = check("def step(): pass", "--quick", LEAKMATRIX_TRACES=str(tmp_path / "traces"))
    trace = json.loads(gzip.decompress((tmp_path / "traces" / "case.json.gz").read_bytes()))
    assert results["case"]["quick"]
    assert (trace["format"], sum(trace["steps"])) == (1, results["case"]["steps"])
    assert len(trace["meters"]["heap"]) == len(trace["steps"])


def test_the_richer_form(check, tmp_path):
    (tmp_path / "_sizes.py").write_text("SIZE = 1000")
    code, results = check(f"""
        import pathlib
        from _sizes import SIZE
        from leakmatrix import require, scenario

        @scenario(link="https://example.org/1", model=True, controls={{"kept": {{"keep": True}}}})
        def first(keep=False):
            kept = []
            yield lambda: keep and kept.append(bytes(SIZE))
            pathlib.Path({str(tmp_path)!r}, f"torn-down-{{keep}}").touch()

        @scenario
        def second():
            require(False, "needs a quantum card")
    """)
    assert {name: (row["verdict"], row["control_of"]) for name, row in results.items()} == {
        "first": ("clean", None),
        "first[kept]": ("leak", "first"),
        "second": ("skipped", None),
    }
    assert code == 0, "a control never sets the exit code"
    assert results["second"]["reason"] == "needs a quantum card"
    assert (results["first"]["link"], results["first"]["model"]) == ("https://example.org/1", True)
    assert len(list(tmp_path.glob("torn-down-*"))) == 2


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("go", "go")])
def test_a_program_in_another_language(language, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    _, results = results_of(EXAMPLES / f"in_{language}.py")
    first = results[f"in_{language}"]["findings"][0]
    assert (first["meter"], first["per_step"]) == ("heap", pytest.approx(110, rel=0.35))
    assert results[f"in_{language}[fixed]"]["verdict"] == "clean"


LATE = "import itertools, os, sys, time, ctypes, threading\nn = itertools.count()\ndef step():\n  "
FAILURES = {
    "crashes": (LATE + "if next(n) == 500: ctypes.string_at(1)", "Segmentation fault"),
    "hangs": (LATE + "if next(n) == 500: time.sleep(999)", "timed out after 4 s"),
    "exits 0 halfway": (LATE + "if next(n) == 500: os._exit(0)", "exited with 0 before"),
    "leaves the rest to a fork": (
        LATE + "next(n) == 9 and os.fork() and os._exit(0)",
        "exited with 0",
    ),
    "calls sys.exit": (LATE + "if next(n) == 500: sys.exit(0)", "SystemExit"),
    "raises late": (LATE + "assert next(n) < 2000, 'late'", "AssertionError: late"),
    "reads stdin": (LATE + "input()", "EOFError"),
    "prints for ever": (LATE + "while True: os.write(1, bytes(range(256)) * 99)", "timed out"),
    "closes the channel": (LATE + "os.closerange(3, 10)", "exited with 1"),
    "fails in a thread": (
        LATE + "t = threading.Thread(target=lambda: 1 / 0); t.start(); t.join()",
        "ZeroDivisionError",
    ),
    "eats all memory": (
        (
            "from leakmatrix import scenario\n@scenario(memory=200 << 20)\n"
            "def case(): return lambda: [b'x' * 9999 + b'%d' % i for i in range(10**9)]"
        ),
        "memory limit of 200 MiB",
    ),
    "fails to tear down": (
        "from leakmatrix import scenario\n@scenario(budget=0.2)\ndef case():\n yield int\n 1 / 0",
        "ZeroDivisionError",
    ),
    "has a step that never runs": ("async def step(): pass", "never ran"),
    "has an async generator for a step": ("async def step(): yield", "never ran"),
    "forgets the mark": (
        "def step():\n def inner(): pass\n return inner",
        "mark it with @scenario",
    ),
    "hides a scenario": (
        "from leakmatrix import *\n" + "@scenario\ndef twin(): return int\n" * 2,
        "the scenario twin is hidden",
    ),
    "skips late": (
        "from leakmatrix import *\n" + LATE + "require(next(n) < 500, 'tired')",
        "a requirement failed after the first step: tired",
    ),
    "holds no scenario": ("x = 1", "holds no scenario"),
    "does not compile": ("def step(:", "SyntaxError"),
    "has a senseless limit": (
        "from leakmatrix import scenario\n@scenario(memory='1G')\ndef case(): return int",
        "memory must be a positive number",
    ),
    "asks for too few steps": (
        "from leakmatrix import scenario\n@scenario(steps=5)\ndef case(): return int",
        "24 or more",
    ),
    "does not build": (
        "from leakmatrix import *\n@scenario\ndef case(): return Program(['x'], build=['false'])",
        "the build command false exited with 1",
    ),
    "answers nonsense": (
        (
            "from leakmatrix import *\n@scenario\n"
            "def case(): return Program(['sh', '-c', 'echo hello >&3; sleep 9'])"
        ),
        "not a number",
    ),
}


@pytest.mark.parametrize(("source", "reason"), FAILURES.values(), ids=FAILURES)
def test_a_scenario_that_fails_is_an_error(check, source, reason):
    code, results = check(source, "--timeout", "4" if "timed out" in reason else "100")
    assert (code, results["case"]["verdict"]) == (3, "error")
    assert reason in results["case"]["reason"]


def test_one_failure_costs_one_result_and_its_children_die(check, tmp_path):
    _, results = check(f"""
        import os, pathlib, subprocess
        from leakmatrix import scenario

        @scenario
        def first():
            child = subprocess.Popen(["sleep", "999"], start_new_session=True)
            pathlib.Path({str(tmp_path / "pid")!r}).write_text(str(child.pid))
            os.abort()

        @scenario
        def second():
            return lambda: os.write(1, bytes(range(256)))
    """)
    assert [row["verdict"] for row in results.values()] == ["error", "clean"]
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()


def test_a_large_leak_is_stopped_short_of_the_memory_limit(check):
    _, results = check("""
        from leakmatrix import scenario

        @scenario(memory=300 << 20)
        def large():
            kept = []
            return lambda: kept.append(bytearray(b"x") * (10 << 20))
    """)
    assert (results["large"]["verdict"], results["large"]["reason"]) == ("leak", "")
    assert results["large"]["steps"] < 30


def test_a_heap_made_blind_is_caught_by_its_proof(check, tmp_path):
    (tmp_path / "blind.c").write_text(
        "struct m { long x[10]; }; struct m mallinfo2(void) { struct m zero = {0}; return zero; }"
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "blind.so", "blind.c"], cwd=tmp_path, check=True
    )
    code, results = check("def step(): pass", LD_PRELOAD=str(tmp_path / "blind.so"))
    assert (code, results["case"]["verdict"]) == (3, "inconclusive")
    assert "moved by 0" in results["case"]["blind"]["heap"]


@pytest.mark.parametrize(
    ("step", "verdict"), [("pass", "inconclusive"), ("kept.append(bytes(1 << 20))", "leak")]
)
def test_a_loader_that_drops_the_layer_is_named(check, step, verdict):
    _, results = check(f"""
        import os
        del os.environ["OPENCL_LAYERS"]
        import pyopencl
        context, kept = pyopencl.create_some_context(interactive=False), []
        def step(): {step}
    """)
    assert results["case"]["verdict"] == verdict
    assert set(results["case"]["blind"]) == {"cl-objects", "cl-bytes"}


def test_odd_names_and_encodings_change_nothing(tmp_path):
    path = tmp_path / "dé jà" / "json.py"
    path.parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbfimport json\r\ndef step():\r\n\tjson.dumps(1)\r\n")
    code, results = results_of(path, LEAKMATRIX_CACHE=str(tmp_path / "my cache: é"))
    assert (code, results["json"]["verdict"]) == (0, "clean")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "missing.py does not exist"),
        ([WORKLOADS], "is a folder"),
        ([__file__, "--python", "no-such-python"], "no such program"),
        ([__file__, "--timeout", "0"], "positive"),
    ],
)
def test_bad_usage_exits_2(arguments, message):
    done = run_check(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_the_text_gives_the_rate():
    assert "32 B heap per step" in run_check(WORKLOADS / "leak_malloc_16b.py").stdout
