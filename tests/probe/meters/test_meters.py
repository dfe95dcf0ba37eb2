"""The places where memory hides, on real processes under `leakmatrix check`."""

import ctypes
import errno
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from leakmatrix.model.meters import METERS
from leakmatrix.model.protocol import Job
from leakmatrix.probe.meters.base import Coverage, Process, Setting, View
from leakmatrix.probe.meters.inside import Told
from leakmatrix.probe.meters.own import OwnMeters
from leakmatrix.probe.process.scratch import scratch_for
from leakmatrix.probe.worker.exhaustion import is_exhaustion
from leakmatrix.runners.probing import in_environment
from leakmatrix.runners.toolkit import toolkit

HEAD = """
import ctypes, itertools, mmap, os, subprocess, sys, tempfile, time
from leakmatrix import Program, gauge, scenario
LIBC, STEPS = ctypes.CDLL(None), itertools.count()
"""


@pytest.fixture
def judge(tmp_path):
    def judge(source, **job):
        (tmp_path / "case.py").write_text(HEAD + textwrap.dedent(source))
        job = Job(files=(str(tmp_path / "case.py"),), **{"quick": True, **job})
        outcomes = (record.outcome for record in in_environment(sys.executable).records(job))
        return {outcome.scenario: outcome for outcome in outcomes if outcome}

    return judge


def first(outcome):
    finding = outcome.findings[0]
    return finding.meter, finding.pool, pytest.approx(finding.per_step, rel=0.1)


def test_each_hiding_place_shows_on_its_meter(judge):
    found = judge("""
        @scenario
        def nameless():
            file = tempfile.TemporaryFile(buffering=0)
            return lambda: file.write(b"x" * 256)

        @scenario
        def arena():
            pages = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE | 0x4000)
            return lambda: pages.write(b"x" * 4096)

        @scenario
        def declared():
            sizes = [0]
            gauge("still", lambda: 1 << 30)
            gauge("mine", lambda: sizes[0])
            def step():
                sizes[0] += 48
            return step

        @scenario
        def program():
            script = '''t=0; while read n; do t=$((t + n))
                echo '{"handles": {"sockets": '$t'}}'; echo 1; done <&3 >&3'''
            return Program(["sh", "-c", script])
    """)
    assert first(found["nameless"]) == ("file-bytes", None, 256)
    assert first(found["arena"]) == ("arenas", None, 4096)
    assert first(found["declared"]) == ("pool", "mine", 48)
    assert first(found["program"]) == ("handles", "sockets", 1)
    assert "a private allocator" in found["arena"].unseen


def test_blocks_are_counted_however_malloc_is_looked_up(judge):
    found = judge(
        """
        DIRECT = ctypes.CDLL("libc.so.6")
        for library in (LIBC, DIRECT):
            library.malloc.restype = library.realloc.restype = ctypes.c_void_p

        def free(library, block):
            library.free(ctypes.c_void_p(block))

        @scenario(steps=60)
        def lost():
            return lambda: (DIRECT.malloc(8), ctypes.pythonapi.Py_IncRef(ctypes.py_object([])))

        @scenario(steps=60)
        def crossed():
            return lambda: (free(DIRECT, LIBC.malloc(8)), free(DIRECT, LIBC.realloc(None, 8)))
        """,
        quick=False,
    )
    assert {each.meter: round(each.per_step) for each in found["lost"].findings}["blocks"] == 2
    assert found["crossed"].verdict == "clean"
    assert 0 < found["crossed"].reach["blocks"] < 1
    for outcome in found.values():
        assert outcome.reach["threads"] > 0
        assert [outcome.reach[meter] for meter in ("pool", "cl-objects", "handles")] == [0, 0, 0]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its connections hide their cursors")
def test_sqlites_list_of_old_cursors_is_no_leak_and_hides_none(judge):
    found = judge(
        """
        import sqlite3
        DATABASE, CURSORS = sqlite3.connect(":memory:"), []

        @scenario(steps=120)
        def asks():
            return lambda: DATABASE.execute("select 1").fetchall()

        @scenario(steps=300)
        def loses_one_object():
            return lambda: CURSORS.append(DATABASE.execute("select 1.5").fetchall()[0][0])

        @scenario(steps=120)
        def keeps_its_cursors():
            return lambda: CURSORS.append(DATABASE.cursor())
        """,
        quick=False,
    )
    assert [each.verdict for each in found.values()] == ["clean", "leak", "leak"]
    [blocks] = [each for each in found["loses_one_object"].findings if each.meter == "blocks"]
    assert 0.9 < blocks.low <= blocks.high < 1.1


def test_a_page_counts_once_until_a_forked_worker_copies_it(judge):
    (copies,) = judge(
        """
        PAGES = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
        PAGES.write(bytes(100 << 20))
        (hears, ask), (wait, answer) = os.pipe(), os.pipe()
        for _ in range(5):
            if not os.fork():
                time.sleep(600)
        if not os.fork():
            for offset in itertools.count(0, 1 << 17):
                os.read(hears, 1)
                PAGES[offset % len(PAGES) : offset % len(PAGES) + (1 << 17)] = bytes(1 << 17)
                os.write(answer, b".")

        @scenario(memory=500 << 20, steps=400)
        def copies():
            return lambda: (os.write(ask, b"."), os.read(wait, 1))
        """,
        quick=False,
    ).values()
    assert first(copies) == ("resident", None, 1 << 17)


def test_what_goes_wrong_is_named(judge):
    found = judge("""
        @scenario
        def waited():
            return lambda: subprocess.run(["sh", "-c", "sh -c 'kill -SEGV $$'; true"])

        @scenario
        def zombie():
            if not os.fork():
                os.abort()
            time.sleep(0.1)
            return int

        @scenario
        def gauged():
            gauge("mine", lambda: "many")
            return int

        @scenario(memory=50 << 20)
        def large():
            kept = b"x" * (100 << 20)
            time.sleep(60)
    """)
    assert {outcome.verdict for outcome in found.values()} == {"error"}
    assert found["waited"].reason == "a child process crashed (Segmentation fault)"
    assert found["zombie"].reason == "a child process crashed (Aborted)"
    assert "the gauge mine returned 'many'" in found["gauged"].reason
    assert "limit of 50 MiB: raise it with --memory" in found["large"].reason


def test_a_scenario_leaves_nothing_and_removes_nothing_of_others(judge):
    stem = f"leakmatrix-test-{os.urandom(6).hex()}"
    theirs = [Path(folder, f"{stem}-theirs") for folder in ("/dev/shm", "/tmp")]
    for path in theirs:
        path.write_text("kept")
    try:
        (outcome,) = judge(f"""
            for folder in ("/dev/shm", "/tmp"):
                open(folder + "/{stem}-theirs", "a").close()
                folder_of_link = tempfile.mkdtemp("", "{stem}", folder)
                os.symlink(folder + "/{stem}-theirs", folder_of_link + "/to")
                tempfile.mkstemp("", "{stem}", folder)
            assert LIBC.shm_open(b"/{stem}-block", os.O_CREAT | os.O_RDWR, 0o600) >= 0
            assert LIBC.sem_open(b"/{stem}", os.O_CREAT, 0o600, 1)
            raise OSError(repr((LIBC.shmget(0, 4096, 0o600), tempfile.mkstemp()[1])))
        """).values()
        segment, temporary = eval(outcome.reason.removeprefix("OSError: "))
        left = [path for each in theirs for path in each.parent.glob(f"*{stem}*")]
        assert (left, [path.read_text() for path in theirs]) == (theirs, ["kept", "kept"])
        assert not os.path.exists(temporary)
        assert segment >= 0
        assert ctypes.CDLL(None).shmctl(segment, 0, None) == -1
    finally:
        for path in theirs:
            path.unlink()


def test_only_what_a_scenario_made_in_a_shared_folder_is_counted_and_removed(judge):
    ours, theirs = (Path("/tmp", f"leakmatrix-test-{os.urandom(6).hex()}") for _ in range(2))
    theirs.mkdir()
    for name in ("data", "moved"):
        (theirs / name).write_text("kept")
    try:
        (outcome,) = judge(
            f"""
            def another_program(command):
                subprocess.run(["/bin/sh", "-c", command], env={{}}, check=True)

            os.makedirs("{ours}/deep/empty")
            open("{ours}/again", "w").close()
            time.sleep(0.02)
            another_program("cd {ours}; echo >deep/file; rm again; echo >again")
            os.chdir("{theirs}")
            open("output", "w").close()

            @scenario(steps=40)
            def untidy():
                def step():
                    number = next(STEPS)
                    open("new", "w").close()
                    os.rename("new", "data" if number == 3 else f"left-{{number}}")
                    if number == 4 and os.path.exists("moved"):
                        os.rename("moved", "elsewhere")

                return step
            """,
            quick=False,
            known=(("untidy", {}),),
        ).values()
        assert first(outcome) == ("files", None, 1)
        assert sorted(str(path.relative_to(ours)) for path in ours.rglob("*")) == [
            "again",
            "deep",
            "deep/file",
        ]
        left = {f"left-{number}" for number in range(40) if number != 3}
        assert set(os.listdir(theirs)) >= {"data", "elsewhere", "output", *left}
    finally:
        for folder in (ours, theirs):
            shutil.rmtree(folder, ignore_errors=True)


def test_a_variable_hides_only_the_folder_that_it_names():
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        variables = {"LD_PRELOAD": Setting(str(toolkit()), Job()).library, "CACHE": f"{top}/cache"}
        with scratch_for(variables) as scratch:
            folders = [f"{top}/{name}" for name in ("cache", "cache/entry", "spool")]
            subprocess.run(["/bin/mkdir", *folders], env=scratch.variables, check=True)
            assert list(scratch.shared_paths()) == [f"{top}/spool"]
        assert all(map(os.path.isdir, folders))


def test_a_folder_stays_while_another_scenario_relies_on_it():
    shared = f"/tmp/leakmatrix-test-{os.urandom(6).hex()}"
    preloaded = {"LD_PRELOAD": Setting(str(toolkit()), Job()).library}
    with scratch_for(preloaded) as later:
        with scratch_for(preloaded) as maker:
            for scratch in (maker, later):
                subprocess.run(["/bin/mkdir", shared], env=scratch.variables, capture_output=True)
            assert (list(maker.shared_paths()), list(later.shared_paths())) == ([shared], [])
        os.rmdir(shared)


def test_the_files_that_a_result_rests_on_are_listed(tmp_path):
    (tmp_path / "data.txt").write_text("")
    (tmp_path / "empty.c").write_text("int unused;")
    subprocess.run(["cc", "-shared", "-o", "own.so", "empty.c"], cwd=tmp_path, check=True)
    shutil.copy("/bin/cat", tmp_path)
    (tmp_path / "case.py").write_text(
        f"{HEAD}os.chdir({str(tmp_path)!r})\n"
        'ctypes.CDLL("./own.so"), subprocess.run(["./cat", "data.txt"]), open("output", "w")\n'
        "def step(): pass"
    )
    job = Job(files=(str(tmp_path / "case.py"),), quick=True)
    listed = {file for each in in_environment(sys.executable).records(job) for file in each.modules}
    assert listed == {str(tmp_path / name) for name in ("case.py", "cat", "data.txt", "own.so")}


def test_a_library_that_fails_to_import_says_so(judge, tmp_path, monkeypatch):
    (tmp_path / "pyopencl.py").write_text("import nanobind_is_too_new")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (outcome,) = judge("def step(): pass", icd="pocl-pthreads").values()
    assert outcome.verdict == "error"
    assert "pyopencl fails to import: ModuleNotFoundError" in outcome.reason
    assert "must have one OpenCL platform" not in outcome.reason
    assert 'pyopencl.py", line 1' in outcome.log


def coverage_of(told, *mapped, on_card=()):
    processes = [Process(pid, None) for pid in range(len(mapped))]
    for process, files in zip(processes, mapped, strict=True):
        process.mapped_files = set(files)
    reader, coverage = Told(Setting("", Job())), Coverage(on_card=dict(on_card))
    reader.begin()
    reader.cover(View(processes, {"python": True, **told}), coverage)
    reader.review(coverage, True)
    return coverage


def test_a_pool_with_no_adapter_is_never_clean():
    files = ["/dev/nvidia0", "/env/libtensorflow_framework.so.2"]
    coverage = coverage_of({}, files)
    assert list(coverage.unseen) == ["tensorflow's pool"]
    assert 'declare a gauge named "tensorflow"' in coverage.blind["pool"]
    assert {"device", "pool"} <= coverage.no_reach
    assert not coverage_of({}, files[1:]).unseen
    assert not coverage_of({"pool": {"tensorflow": 0}}, files).unseen


def test_a_pool_in_a_child_is_named_unless_the_child_holds_nothing_on_the_card():
    files = ["/dev/nvidia0", "/env/torch/lib/libc10_cuda.so"]
    assert list(coverage_of({}, files, files).unseen) == ["torch's pool"]
    assert not coverage_of({}, files, files).blind
    assert "torch in a child" in coverage_of({}, files, files, on_card={1: True}).blind["pool"]
    assert not coverage_of({}, files, files, on_card={1: False}).unseen


def test_a_pool_that_fails_its_proof_blinds_the_meter():
    assert coverage_of({"unproven": {"rmm": "why"}}, []).blind == {"pool": "rmm: why"}


def test_every_meter_has_a_reader(monkeypatch):
    monkeypatch.setenv("OPENCL_LAYERS", "")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    unread = METERS.keys() - OwnMeters(str(toolkit())).read().keys()
    assert unread <= {"device", "cuda-bytes", "cuda-objects"}


class OutOfMemoryError(RuntimeError):
    pass


@pytest.mark.parametrize(
    ("error", "exhausted"),
    [
        (MemoryError(), True),
        (OutOfMemoryError("tried 2 GiB"), True),
        (OSError(errno.EMFILE, "Zu viele offene Dateien"), True),
        (RuntimeError("can't start new thread"), True),
        (OSError(errno.ENOENT, "No such file", "out of memory.txt"), False),
        (ValueError("bad shape"), False),
    ],
)
def test_exhaustion(error, exhausted):
    assert is_exhaustion(error) == exhausted


def test_a_child_that_has_not_started_or_only_reads_the_icd_blinds_no_meter(judge):
    """PoCL links in the background, and its linker maps the ICD as one of its inputs."""
    (outcome,) = judge(
        """
        import pyopencl as cl

        CONTEXT, STACK = cl.create_some_context(interactive=False), mmap.mmap(-1, 1 << 20)
        TOP = ctypes.addressof(ctypes.c_char.from_buffer(STACK)) + len(STACK)
        SHARES_MEMORY, SIGCHLD = 0x100, 17
        ICD = next(line.split()[-1] for line in open("/proc/self/maps") if "/libpocl.so" in line)
        LINK = "import mmap, time; m = mmap.mmap(0, 0, prot=1); print(flush=True); time.sleep(600)"
        LINKER = subprocess.Popen([sys.executable, "-c", LINK], stdin=open(ICD), stdout=-1)
        LINKER.stdout.readline()
        HELD = b"x" * (200 << 20)

        @scenario(steps=60, memory=450 << 20)
        def links():
            def step():
                if next(STEPS) == 5:
                    for top in (TOP - 4096, TOP):
                        stack = ctypes.c_void_p(top)
                        assert LIBC.clone(LIBC.pause, stack, SHARES_MEMORY | SIGCHLD, 0) > 0
                    time.sleep(0.05)

            return step
        """,
        quick=False,
    ).values()
    assert (outcome.verdict, outcome.blind) == ("clean", {})
    assert all(max(curve.values) < 20 << 20 for curve in outcome.curves)


def test_a_child_that_is_still_loading_opencl_is_waited_for_and_one_without_the_layer_is_not(judge):
    found = judge(
        """
        CHILD = '''if True:
            import ctypes, sys, time
            ctypes.CDLL("libpocl.so.2")
            print(flush=True)
            while time.thread_time() < 0.4:
                pass
            if sys.argv[1:]:
                ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, (ctypes.c_uint * 1)())
            time.sleep(600)
        '''

        @scenario(steps=24, controls={"past the loader": {"words": []}})
        def slow(words=["load"]):
            child = subprocess.Popen([sys.executable, "-c", CHILD, *words], stdout=-1)
            child.stdout.readline()
            return lambda: child
        """,
        quick=False,
    )
    assert "cl-objects" not in found["slow"].blind
    assert "did not take the counting layer" in found["slow[past the loader]"].blind["cl-objects"]


OWN_MALLOC = """
#include <stdio.h>
#include <string.h>
static char arena[1 << 24] __attribute__((aligned(16))), *next = arena;
void *malloc(size_t size) { char *block = next; next += (size + 31) & -16; return block; }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return memmove(malloc(size), old ? old : arena, size); }
void free(void *block) {}
"""


@pytest.mark.parametrize("linking", ["own.c", "./libown.so"])
def test_a_child_with_an_allocator_of_its_own_is_not_clean(judge, tmp_path, linking):
    (tmp_path / "own.c").write_text(OWN_MALLOC)
    (tmp_path / "idle.c").write_text('int main() { puts(""); fflush(0); return getchar(); }')
    build = "cc -fno-builtin -shared -fPIC -o libown.so own.c && cc -fno-builtin -include stdio.h"
    subprocess.run(
        f"{build} -o idle idle.c -Wl,--no-as-needed {linking}", shell=True, cwd=tmp_path, check=True
    )
    (outcome,) = judge(f"""
        CHILD = subprocess.Popen("./idle", cwd={str(tmp_path)!r}, stdin=-1, stdout=-1)
        CHILD.stdout.readline()
        def step(): pass
    """).values()
    assert outcome.verdict == "inconclusive"
    assert "the program idle has an allocator of its own" in outcome.blind["heap"]


def test_a_childs_garbage_is_collected_and_its_leak_is_not(judge):
    found = judge(
        """
        SERVE = '''if True:
            import gc, os
            gc.set_threshold(10**6)
            os.closerange(max(hears, answer) + 1, 1000)
            kept = None
            while os.read(hears, 1):
                cycle = [kept if keep else None]
                cycle.append(cycle)
                kept = cycle
                os.write(answer, b".")
        '''

        @scenario(steps=60, controls={"spawned": {"forks": False}, "kept": {"keep": True}})
        def served(forks=True, keep=False):
            (hears, ask), (wait, answer) = os.pipe(), os.pipe()
            code = f"hears, answer, keep = {hears, answer, keep}\\n{SERVE}"
            if not forks or keep:
                subprocess.Popen([sys.executable, "-I", "-c", code], pass_fds=(hears, answer))
            elif not os.fork():
                exec(code, {})
            return lambda: (os.write(ask, b"."), os.read(wait, 1))
        """,
        quick=False,
    )
    assert [outcome.verdict for outcome in found.values()] == ["clean", "clean", "leak"]
