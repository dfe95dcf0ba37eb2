"""A file's tests are forked from one start, and none of them can tell or feel another."""

import json
import subprocess
import sys

import pytest
from trees import write

from leakmatrix.runners.toolkit import toolkit

# Each start of the file leaves a line outside the folders that the probe watches over.
HEAD = """\
import os, pytest, random, signal, sys, tempfile, threading, time
with open(__file__ + ".starts", "a") as starts:
    starts.write("start\\n")
KEPT = []
"""


def judge(folder, text, **job):
    """The outcomes by test, and how often the file was imported."""
    path = str(write(folder, {"test_it.py": HEAD + text, "test_it.py.starts": ""}) / "test_it.py")
    job = {"files": [path], "tests": {path: [""]}, "quick": True, "known": [["*", {}]], **job}
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, toolkit() / "probe_main.py", json.dumps(job)]
    records = map(json.loads, subprocess.check_output(command, env=variables).splitlines())
    found = [record["outcome"] for record in records if record["outcome"]]
    starts = (folder / "test_it.py.starts").read_text().count("start")
    return {each["scenario"].partition("::test_")[2]: each for each in found}, starts


def verdicts(outcomes):
    return {name: outcome["verdict"] for name, outcome in outcomes.items()}


def test_no_test_hides_fakes_or_loses_the_result_of_another(tmp_path):
    tests = """
random.seed(1)
FIRST, LEAKS, RUNS = random.Random(1).random(), [True], [0]
def test_spoils():
    if not KEPT:
        print("its own words")
        KEPT.append(bytes(50 << 20))
        LEAKS.clear()
        open(os.path.join(tempfile.gettempdir(), "left"), "x").close()
        threading.Thread(target=time.sleep, args=[999]).start()
def test_leaks_late():
    RUNS[0] += 1
    if LEAKS and RUNS[0] >= 500:
        KEPT.append(bytes(1000))
def test_crashes():
    os.kill(os.getpid(), signal.SIGSEGV)
def test_starts_afresh():
    assert not os.listdir(tempfile.gettempdir()) and not os.listdir()
    if not KEPT:
        KEPT.append(random.random())
    assert KEPT == [FIRST]
def test_skips_late():
    RUNS[0] += 1
    if RUNS[0] == 5:
        pytest.skip("enough")
"""
    outcomes, starts = judge(tmp_path, tests)
    assert verdicts(outcomes) == {
        "spoils": "clean",
        "leaks_late": "leak",
        "crashes": "error",
        "starts_afresh": "clean",
        "skips_late": "error",
    }
    assert starts == 3  # each failure is seen again in a process that was started for it
    assert "Segmentation fault" in outcomes["crashes"]["reason"]
    assert "enough" in outcomes["skips_late"]["reason"]
    last = outcomes["starts_afresh"]
    assert last["peaks"]["heap"] < outcomes["spoils"]["peaks"]["heap"] - (45 << 20)
    assert "its own words" not in outcomes["leaks_late"]["log"] + last["log"]


@pytest.mark.parametrize(
    ("start", "works"),
    [
        ("(T := threading.Thread(target=time.sleep, args=[999])).start()", "T.is_alive()"),
        ("PID = os.getpid()", "PID == os.getpid()"),
        ("os.register_at_fork(after_in_child=lambda: KEPT.append(1))", "not KEPT"),
        ("FILE = open(__file__, 'rb', 0)", "FILE.read(1) == b'i'"),
        ("import mmap; SHARED = mmap.mmap(-1, 1)", "not SHARED[0] and SHARED.write(b'x')"),
        ("FOLDER = tempfile.mkdtemp()", "os.path.isdir(FOLDER)"),
    ],
)
def test_what_a_fork_would_lose_or_share_is_made_again(tmp_path, start, works):
    # A skip, since a failure would be tried again in a new process.
    tests = f"""{start}
@pytest.mark.parametrize("n", [1, 2])
def test_it(n): pytest.skip(str(bool({works})))
"""
    outcomes, _ = judge(tmp_path, tests)
    assert [each["reason"] for each in outcomes.values()] == ["True", "True"]


def test_a_slow_import_is_shared_though_a_thread_starts_after_it(tmp_path):
    slow = "import time\nopen(__file__ + '.ran', 'a').write('x')\n"
    slow += "end = time.process_time() + 0.1\nwhile time.process_time() < end: pass\n"
    write(tmp_path, {"slow.py": slow, "slow.py.ran": ""})
    tests = """import slow
threading.Thread(target=time.sleep, args=[999]).start()
@pytest.mark.parametrize("n", [1, 2, 3])
def test_it(n): pytest.skip(str(threading.active_count()))
"""
    outcomes, _ = judge(tmp_path, tests)
    assert [each["reason"] for each in outcomes.values()] == ["2"] * 3
    assert (tmp_path / "slow.py.ran").read_text() == "x"


def test_a_leak_is_confirmed_in_a_process_that_was_started_for_it(tmp_path):
    tests = """
def test_skips(): pytest.skip()
def test_leaks(): KEPT.append(bytes(4 << 20))
"""
    outcomes, starts = judge(tmp_path, tests, known=[])
    assert (outcomes["leaks"]["verdict"], outcomes["leaks"]["quick"], starts) == ("leak", False, 2)


def test_a_template_that_is_killed_costs_only_a_start(tmp_path):
    tests = """
def test_kills():
    for pid in open(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read().split():
        if int(pid) != os.getpid():
            os.kill(int(pid), signal.SIGKILL)
    pytest.skip()
@pytest.mark.parametrize("n", [1, 2])
def test_it(n): pytest.skip()
"""
    outcomes, starts = judge(tmp_path, tests)
    assert ([*verdicts(outcomes).values()], starts) == (["skipped"] * 3, 2)


def test_each_repeat_has_the_warning_filters_of_the_first_and_keeps_no_warning(tmp_path):
    tests = """
import itertools, warnings
RUNS = itertools.count()
@pytest.mark.filterwarnings("error")
def test_strict():
    if next(RUNS) == 9:
        warnings.warn("late")
@pytest.mark.filterwarnings("always")
def test_warns_and_then_forbids_it():
    warnings.warn("again")
    warnings.simplefilter("error")
"""
    outcomes, _ = judge(tmp_path, tests)
    assert [*verdicts(outcomes).values()] == ["error", "clean"]
    assert outcomes["strict"]["reason"] == "the test failed in run 10: UserWarning: late"


@pytest.mark.parametrize(
    "around",
    [
        "@pytest.fixture(autouse=True)\ndef each(): KEPT.append(bytes(100_000))",
        "def pytest_runtest_teardown(): KEPT.append(bytes(100_000))",
        "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_protocol(): KEPT.append((yield))",
    ],
)
def test_what_runs_around_a_test_runs_in_every_step(tmp_path, around):
    write(tmp_path, {"conftest.py": f"import pytest\nKEPT = []\n{around}"})
    assert verdicts(judge(tmp_path, "def test_it(): pass")[0]) == {"it": "leak"}
