"""`leakmatrix watch` on real processes."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from itertools import pairwise
from pathlib import Path

import pytest

from leakmatrix.probe.program.processes import name_of
from leakmatrix.probe.verdict.timeline import Sample

WATCH = [sys.executable, "-m", "leakmatrix", "watch", "--out", "out"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
MIB = 1 << 20


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(text, *options):
    Path("job.py").write_text(text)
    return [sys.executable, *options, "job.py"]


def watch(*arguments, **options):
    return subprocess.run([*WATCH, *arguments], timeout=120, check=False, **PIPES, **options)


def result():
    (row,) = json.loads(Path("out/table.json").read_text())["results"]
    return row


def has_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_what_a_round_needs_is_told_apart_from_a_larger_spike_in_the_start():
    text = """
import time
bytes(80 << 20)
for _ in range(40):
    bytes(3 << 20)
    time.sleep(0.01)
"""
    watch("--", *python(text))
    assert result()["on_top"]["heap"] == pytest.approx(3 * MIB, rel=0.1)
    assert result()["peaks"]["heap"] == pytest.approx(82 * MIB, abs=3 * MIB)


def test_a_block_that_our_own_work_lets_go_of_is_freed_for_the_program():
    text = """
import gc, time
(agent,) = (each for each in gc.get_objects() if type(each).__name__ == "Agent")
held = [bytes(40 << 20)]
with agent._busy:
    agent.aside("worker.exhaustion", lambda _: held.clear())
for _ in range(30):
    time.sleep(0.01)
"""
    watch("--", *python(text))
    assert result()["held"]["heap"] < 8 * MIB < 40 * MIB < result()["peaks"]["heap"]


def test_twelve_quick_rounds_give_the_rate_and_the_holder_and_no_data():
    text = """
class Trainer:
    def fit(self):
        self.outputs = {"s3cret".upper(): []}
        for _ in range(12):
            self.outputs["s3cret".upper()].append(bytearray(8 << 20))
def main():
    trainer = Trainer()
    trainer.fit()
main()
"""
    done = watch("--", *python(text, "-I", "-S"))
    (finding,) = result()["findings"]
    assert (done.returncode, done.stdout) == (1, "")
    assert finding["per_step"] == pytest.approx(8 * MIB, rel=0.01)
    assert (finding["holder"], finding["stack"]) == ("trainer.outputs[<str>]", ["job.py:6"])
    assert "at this rate it reaches" in done.stderr
    assert "S3CRET" not in done.stderr + Path("out/index.html").read_text()


def test_a_finding_names_the_worker_and_a_list_of_floats_is_meant():
    text = """
import multiprocessing
SEEN, losses = [], []
def handle(number):
    SEEN.append(bytes(100_000))
    return [number / each for each in range(1, 9)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    for number in range(600):
        losses += pool.apply(handle, (number,))
        __import__("time").sleep(0.002)
"""
    watch("--", *python(text))
    (finding,) = result()["findings"]
    assert finding["process"].startswith("a worker of job.py")
    assert finding["holder"] == "SEEN"
    assert finding["per_step"] == pytest.approx(100_000, rel=0.25)


def test_threads_whose_rounds_end_together_keep_the_references_to_their_code():
    text = """
import sys, threading, time
TEXT = "for _ in range(200): sum(range(5000))"
codes = [compile(TEXT, f"loop{number}.py", "exec") for number in range(8)]
kept, before = codes * 1000, [*map(sys.getrefcount, codes)]
threads = [threading.Thread(target=exec, args=(codes[at], globals())) for at in range(8)]
[*map(threading.Thread.start, threads), *map(threading.Thread.join, threads), time.sleep(0.05)]
print(before == [*map(sys.getrefcount, codes)])
"""
    assert watch("--", *python(text)).stdout == "True\n"


def test_a_program_cannot_tell_that_it_is_watched():
    text = """
import gc, os, signal, sys, threading
print(sys.stdin.read(), sys.argv, sys.path, __name__, __spec__, os.getcwd(), sys.gettrace())
print([name for name in sys.modules if "leakmatrix" in name], threading.enumerate()[1:])
print(signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, []))
print(gc.get_stats()[2], sys.getallocatedblocks() > 0, getattr(sys, "customized", False))
lines = []
sys.settrace(lambda frame, *_: lines.append(frame.f_lineno))
(lambda: None)()
sys.settrace(None)
print(lines)
raise ValueError("its own")
"""
    Path("sitecustomize.py").write_text("import sys\nsys.customized = True\n")
    command = [*python(text), "--for", "-v"]
    options = {"input": "typed", "env": os.environ | {"PYTHONPATH": os.getcwd()}}
    bare = subprocess.run(command, check=False, **PIPES, **options)
    done = watch("--", *command, **options)
    assert (done.returncode, done.stdout) == (3, bare.stdout)
    assert done.stderr.startswith(bare.stderr)
    assert result()["reason"] == "the program exited with 1"


@pytest.mark.parametrize(
    ("size", "cause"), [("20 << 20", "because it leaked"), ("8 << 30", "needs more than there is")]
)
def test_it_says_why_a_program_ran_out(size, cause):
    text = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
kept = []
while True:
    kept.append(bytes({size}))
"""
    done = watch("--", *python(text))
    assert cause in result()["reason"]
    assert done.returncode == (1 if "leaked" in cause else 3)


def test_a_small_leak_is_not_blamed_for_one_request_that_is_too_large():
    text = """
import os, resource, time
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
kept = []
for _ in range(40):
    kept.append((bytes(100_000), os.open(os.devnull, 0)))
    time.sleep(0.01)
bytes(8 << 30)
"""
    assert watch("--", *python(text)).returncode == 1
    assert "too small a leak to be the cause, so it needs more than there is" in result()["reason"]


COUNTS_SIGNALS = """
import signal, time
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
seen = []
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.4)
print(len(seen))
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_an_interrupt_reaches_the_program_once(send):
    command = ["env", "--default-signal=INT", *WATCH, "--", *python(COUNTS_SIGNALS)]
    with subprocess.Popen(command, start_new_session=True, **PIPES) as watcher:
        assert watcher.stdout.readline() == "ready\n"
        send(watcher.pid, signal.SIGINT)
        assert watcher.communicate(timeout=60)[0] == "1\n"
    assert result()["verdict"] in ("clean", "inconclusive")


def test_nothing_stays_of_a_program_that_ignores_signals():
    script = "trap '' TERM INT; setsid sleep 100 & echo $! $$; while :; do sleep 1; done"
    done = watch("--for", "1", "--", "sh", "-c", script)
    assert "did not end on SIGTERM" in done.stderr
    assert [*map(has_gone, done.stdout.split())] == [True, True]


def test_the_job_outlives_its_watcher():
    text = """
import os, time
watcher = os.getppid()
print("ready", flush=True)
while os.getppid() == watcher:
    time.sleep(0.01)
for number in range(50):
    time.sleep(0.005)
print("done")
"""
    command, variables = [*WATCH, "--", *python(text)], os.environ | {"TMPDIR": os.getcwd()}
    with subprocess.Popen(command, env=variables, **PIPES) as watcher:
        watcher.stdout.readline()
        watcher.kill()
        assert watcher.communicate(timeout=60) == ("done\n", "")


def test_a_running_process_is_read_from_outside_and_left_alone():
    text = "import time\nk = []\nwhile True:\n    k.append(b'x' * 200_000)\n    time.sleep(0.01)"
    with subprocess.Popen(python(text)) as job:
        try:
            done = watch("--pid", str(job.pid), "--for", "4")
            assert job.poll() is None
        finally:
            job.kill()
    assert "from outside, the meters are" in done.stderr
    assert result()["verdict"] != "clean"
    assert all(finding["per_step"] is None for finding in result()["findings"])


def test_the_live_line_keeps_to_the_last_row_and_gives_it_back():
    command = [*WATCH, "--", *python("print('typed', input())")]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    variables, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(["setsid", "--ctty", *command], env=variables, **streams):
        give_up = time.monotonic() + 60
        for wanted in (b"no answer yet", b"timeline:"):
            while wanted not in shown and time.monotonic() < give_up:
                shown += os.read(ours, 4096)
            os.write(ours, b"this\n")
    os.close(ours)
    os.close(theirs)
    marks = [b"\x1b[1;23r", b"\x1b[24;1H", b"typed this", b"\x1b[r", b"job.py: "]
    assert sorted(marks, key=shown.index) == marks


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "no-such-program"], "no-such-program: command not found"),
        (["--", "job.py"], "try `leakmatrix watch -- python job.py`"),
        (["--pid", str(1 << 23)], "there is no process"),
        (["--for", "0", "--", "true"], "positive number of seconds"),
        ([], "give a command"),
    ],
)
def test_bad_input_gets_a_message(arguments, message):
    python("")
    done = watch(*arguments)
    assert (done.returncode, Path("out").exists()) == (2, False)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/python3.12 -u -W error a/train.py --token x", "train.py"),
        ("python -m http.server 80", "http.server"),
        ("python -Ic token", "python"),
        ("python -cprint(1) token", "python"),
        ("python -Xtracemalloc -umtrain --key token", "train"),
        ("bash -c token", "bash"),
        ("bash -ce token", "bash"),
        ("sh -s -- token", "sh"),
        ("./serve token", "serve"),
    ],
)
def test_a_name_holds_none_of_the_arguments(command, name):
    assert name_of(command.split()) == name


def test_a_title_is_cut_after_its_first_word_but_a_path_is_not():
    Path("my server").touch()
    assert name_of(["serve --url=https://host/token", "more"]) == "serve"
    assert name_of(["./my server", "token"]) == "my server"


def test_a_notebook_runs_in_its_own_folder():
    cells = [{"cell_type": "code", "source": "%%writefile made.txt\nnew"}]
    Path("books").mkdir()
    Path("books/a.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
    watch("--", "books/a.ipynb")
    assert [*Path().rglob("made.txt")] == [Path("books/made.txt")]


STAND_IN = """
import sys, types
counts = {"used": 0, "reserved": 0}
def stats(card):
    none, used = {"current": 0}, {"current": counts["used"]}
    return {"allocated_bytes": {"small_pool": none}, "requested_bytes": {"large_pool": used}}
cuda = types.SimpleNamespace(
    is_initialized=lambda: True, get_allocator_backend=lambda: "native", device_count=lambda: 1,
    memory_stats_as_nested_dict=stats, memory_reserved=lambda card: counts["reserved"],
)
sys.modules["torch"], sys.modules["torch.cuda"] = types.SimpleNamespace(cuda=cuda), cuda
import time
class OutOfMemoryError(RuntimeError):
    pass
time.sleep(0.1)
for _ in range(60):
    counts["used"] = counts["used"] * KEEPS + 1000_000
    counts["reserved"] += 2000_000
    time.sleep(0.005)
raise OutOfMemoryError
"""


@pytest.mark.parametrize(("keeps", "cause"), [(1, "because it leaked"), (0, "pool is fragmented")])
def test_a_pool_tells_a_leak_from_fragmentation(keeps, cause):
    watch("--", *python(f"KEEPS = {keeps}{STAND_IN}"))
    assert cause in result()["reason"]
    assert [(f["pool"], f["per_step"]) for f in result()["findings"]] == [("torch", 1e6)] * keeps


@pytest.mark.parametrize(
    ("start", "library", "verdict"),
    [
        ("", "libOpenCL.so.1", "clean"),
        ("", "libpocl.so.2", "inconclusive"),
        (STAND_IN.partition("class ")[0], "libpocl.so.2", "clean"),
    ],
    ids=["a loader alone", "an ICD past the layer", "the same in a CUDA job"],
)
def test_opencl_needs_its_meter_only_where_it_may_be_used(start, library, verdict):
    text = f"""{start}
import ctypes, time
ctypes.CDLL({library!r})
vars().get("counts", {{}}).update(used=1, reserved=1 << 20)
for _ in range(80):
    time.sleep(0.01)
vars().get("counts", {{}}).update(reserved=0)
"""
    watch("--", *python(text))
    assert result()["verdict"] == verdict
    assert ("cl-bytes" in result()["blind"]) == (verdict != "clean")


def test_a_search_leaves_no_dent_in_the_heap_and_a_cache_is_placed_at_its_function():
    text = """import functools, time
@functools.cache
def tile(number):
    return bytes(50_000)
for number in range(60):
    tile(number), time.sleep(0.005)
"""
    watch("--", *python(text), env={**os.environ, "LEAKMATRIX_TRACES": "traces"})
    timelines = json.loads(gzip.decompress(next(Path("traces").iterdir()).read_bytes()))
    track = max((loop["track"] for each in timelines for loop in each["loops"].values()), key=len)
    heap = [Sample(*each).reading["heap"] for each in track]
    assert min(after - before for before, after in pairwise(heap)) > 20_000
    assert result()["findings"][0]["stack"] == ["job.py:2"]


@pytest.mark.parametrize(
    ("step", "verdict"),
    [
        ("cached(0).append(bytes(50_000))", "leak"),
        ("ring[0].append(bytes(50_000))", "leak"),
        ("cached(number)", "clean"),
        ("jobs.put(bytes(50_000))", "clean"),
    ],
)
def test_a_bound_excuses_a_container_and_not_what_grows_inside_an_item(step, verdict):
    text = f"""import collections, functools, queue, time
cached = functools.lru_cache(lambda number: [bytes(50_000)])
ring, jobs = collections.deque([[]], maxlen=4), queue.Queue(100)
for number in range(60):
    {step}, time.sleep(0.005)
"""
    watch("--", *python(text))
    assert result()["verdict"] == verdict
