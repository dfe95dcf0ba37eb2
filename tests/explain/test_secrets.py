"""A marker in each place where the program's data lies, and a search of every output."""

import re
import sys

import pytest
from explain.support import FDS, explain_known, explained, growth, leak_of
from trees import write

from leakmatrix.explain.bug_report import bug_report
from leakmatrix.explain.reproducer import Reproducer, files_for
from leakmatrix.explain.setup_commands import setup_commands
from leakmatrix.explain.write_up import default_folder
from leakmatrix.matrix.loader import load
from leakmatrix.model.records import Curve, Finding, Identity
from leakmatrix.model.sites import Distribution, kind_of_failure
from leakmatrix.runners.probing import in_environment

HEAP = Finding("heap", 1 << 20, "bytes", 1 << 20, 1 << 20, pool="PRIVATE_gauge")
CLIENT = """
import ctypes, importlib.util, json, mmap, os, pathlib, queue, socket, sys, threading, types
import settings

HERE = pathlib.Path(__file__).parent
WORD = json.loads((HERE / "credentials.json").read_text())["word"]
HISTORY, CONFIG, OPEN = {WORD + "key": [], (WORD + "tuple",): []}, types.SimpleNamespace(), []
setattr(CONFIG, WORD + "attribute", [])
globals()[WORD + "global"] = []
Made = type(WORD + "class", (Exception,), {"__repr__": lambda self: WORD + "repr"})
plugin = sys.modules[WORD + "module"] = types.ModuleType(WORD + "module")
exec(compile(f"K = []\\ndef {WORD}function(): K.append(bytes(99999))", WORD, "exec"), vars(plugin))
JOBS = queue.Queue()

def keep():
    kept = []
    while True:
        kept.append(bytes(JOBS.get()))
        JOBS.task_done()

def wait():
    ctypes.CDLL(None).prctl(15, (WORD + "comm").encode())
    JOBS.task_done()
    threading.Event().wait()

threading.Thread(target=keep, name=WORD + "thread", daemon=True).start()

def step():
    print(f"   {WORD}a   {WORD}b   {WORD}c   {WORD}d", flush=True)
    print(WORD + "stderr", file=sys.stderr)
    for kept in (*HISTORY.values(), *vars(CONFIG).values(), globals()[WORD + "global"]):
        kept.append(Made(WORD + "exception", bytes(99999)))
    getattr(plugin, WORD + "function")()
    JOBS.unfinished_tasks += 1
    JOBS.put(99999)
    threading.Thread(target=wait, name=WORD + "waiter", daemon=True).start()
    JOBS.join()
    file, server = open(HERE / (WORD + "file"), "rb"), socket.socket(socket.AF_UNIX)
    server.bind(f"{WORD}socket{len(OPEN)}")
    OPEN.append([file, server, mmap.mmap(file.fileno(), 1, prot=mmap.PROT_READ)])
    OPEN.append([os.memfd_create(WORD + "memfd"), os.open(HERE, os.O_RDONLY)])
"""


def everything(text, out):
    return "\n".join([text.replace(str(out), ""), *(f.name + f.read_text() for f in out.iterdir())])


def markers(text):
    return set(re.findall(r"(?i)private_\w*", text))


@pytest.mark.slow
def test_nothing_of_a_programs_data_is_shown(tmp_path):
    files = {
        "client.py": CLIENT,
        "settings.py": "TOKEN = 'PRIVATE_settings'",
        "credentials.json": '{"word": "PRIVATE_", "key": "PRIVATE_credentials"}',
        "PRIVATE_file": "PRIVATE_contents",
    }
    folder = write(tmp_path / "PRIVATE_folder", files)
    words = {"reason": "OSError: PRIVATE_reason", "log": "PRIVATE_log", "notes": ("PRIVATE_note",)}
    found = HEAP, FDS, Finding("threads", 1, "count", 1, 1)
    text = explain_known(folder / "client.py", "client", *found, steps=12, **words)
    assert markers(everything(text, folder / "out")) == set()
    for line in (
        "client.HISTORY[<str>], a list of subclass of Exception",
        "client.CONFIG.<name>, a list",
        "<keep() in a thread>.kept, a list of bytes",
        "1: wait at client.py:21",
        "1: socket",
        "1: shared memory",
        "It needs credentials.json and settings.py,",
    ):
        assert line in text
    assert "growth since the first step" in (folder / "out/report.md").read_text()


@pytest.mark.slow
def test_a_tests_parameters_and_its_files_are_not_shown_and_its_case_is_repeated(tmp_path):
    source = """
import pytest
KEPT = []
def test_other(): pass
@pytest.mark.parametrize("token", ["PRIVATE_a", "PRIVATE_b"])
def test_keeps(token): KEPT.append(bytearray(1 << 20))
"""
    write(tmp_path, {"test_it.py": source, "conftest.py": "TOKEN = 'PRIVATE_conftest'"})
    row = "test_it.py::test_keeps[PRIVATE_b]"
    text = explain_known(tmp_path / "test_it.py", row, HEAP, steps=20)
    shown = everything(text, tmp_path / "out")
    assert markers(shown + str(default_folder(row))) == set()
    assert default_folder(row) != default_folder(row.replace("_b", "_a"))
    assert ": test_it.KEPT, a list of bytearray" in text
    assert "self.cases[1]" in shown
    assert "growth since the first step, in bytes or as a count\n " in shown
    assert str(tmp_path) not in shown


def test_nothing_of_the_matrix_but_names_and_versions_is_shown(tmp_path):
    matrix = """
icds: [own]
libraries:
  mine:
    versions: ["git+https://PRIVATE_login@example.invalid/mine@main"]
    index: ["https://example.invalid/PRIVATE_path/simple", "https://download.pytorch.org/whl/cu128"]
    with: ["extra @ https://me:PRIVATE_password@example.invalid/PRIVATE_dir/e.whl?k=PRIVATE_query"]
    env: {TOKEN: PRIVATE_env, PIN: "4711", BACKEND: fractions, DEV: CL}
    scenarios: a.py
"""
    icds = "own: {library: /home/PRIVATE_home/libcl.so, platform: x, env: {KEY: PRIVATE_icd}}"
    scenario = "import fractions\nKEY = 'PRIVATE_env'"
    write(tmp_path, {"matrix.yaml": matrix, "images/icds.yaml": icds, "a.py": scenario})
    (cell,) = load(tmp_path / "matrix.yaml").cells
    identity = Identity(python="3.12.1", packages={"mine": "1", "extra": "2"})
    found = explained(leak_of(tmp_path / "a.py"), identity=identity, is_built=True)
    reproducer = Reproducer(files=files_for(found, is_test=False), needs=[], output="")
    report = bug_report(found, cell, reproducer, "", "")
    assert (markers(report), "4711" in report) == (set(), False)
    assert "set these variables: TOKEN PIN BACKEND KEY" in report
    assert "'mine @ git+https://example.invalid/mine@main'" in report
    assert "'extra @ https://example.invalid/***/e.whl?***'" in report
    assert "import fractions\n" in report
    assert " DEV=CL python reproduce.py" in report
    assert '"${INDEX1:?}" --extra-index-url https://download.pytorch.org/whl/cu128 ' in report


def test_a_reproducer_runs_with_its_helper_and_with_a_setting_that_it_spells(tmp_path, monkeypatch):
    scenario = """
import os, _support  # PRIVATE_mode
assert os.environ["MODE"] == "PRIVATE_mode" == b"PRIVATE_mode".decode() == f"PRIVATE_mode{''}"
def step(): _support.KEPT.append(open(os.devnull))
"""
    matrix = "libraries: {a: {env: {MODE: PRIVATE_mode}, scenarios: loops}}"
    files = {"matrix.yaml": matrix, "loops/a.py": scenario, "loops/_support.py": "KEPT = []"}
    monkeypatch.chdir(write(tmp_path, files))
    _kept = load("matrix.yaml")
    script = files_for(explained(leak_of(tmp_path / "loops/a.py")), is_test=False)
    assert (markers(str(script)), str(tmp_path) in str(script)) == (set(), False)
    assert growth(write(tmp_path / "reports/explain/a", script), "fds", MODE="PRIVATE_mode") == 1


def test_a_scripts_reproducer_reads_a_hidden_value_without_importing_os(tmp_path, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "PRIVATE_token")
    file = write(tmp_path, {"a.py": "token = 'PRIVATE_token'"}) / "a.py"
    leak = leak_of(file, curves=(Curve("fds", (0,), (0,), seconds=(0,)),))
    found = Reproducer.tried(in_environment(sys.executable), explained(leak), is_test=False)
    exec(script := found.files["reproduce.py"], names := {})
    assert (markers(script), names["token"]) == (set(), "PRIVATE_token")


@pytest.mark.parametrize(
    ("url", "pin"),
    [
        (None, "a==1"),
        ("https://example.invalid/whl/a-1.whl", "'a @ https://example.invalid/whl/a-1.whl'"),
        ("https://example.invalid/a-1.whl", "'a @ https://example.invalid/a-1.whl'"),
        ("git+https://me:PRIVATE_x@example.invalid/a@ab", "'a @ git+https://example.invalid/a@ab'"),
        ("git+ssh://git@example.invalid/a@ab", "'a @ git+ssh://git@example.invalid/a@ab'"),
        ("git+file:///home/me/a@ab", "./a"),
        ("file:///home/me/a", "./a"),
    ],
)
def test_pip_is_told_where_an_installed_package_came_from(url, pin):
    identity = Identity(python="3.14.0t", packages={"a": "1"})
    installed = {"a": Distribution("a", ("a",), url)}
    found = explained(leak_of("a.py"), identity=identity, distributions=installed)
    first, *_, install, _ = setup_commands(found, None, ["a"])
    assert (first.split()[0], install) == ("python3.14t", f"pip install {pin}")


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("KeyError: 'x'", "KeyError"),
        ("the test failed in run 1,200: assert x", "the test failed in run 1,200"),
        ("the program answered b'x', not a number", "the program answered"),
        ("the scenario's step was killed (Aborted)", "the scenario's step was killed (Aborted)"),
        ("the build command /home/me/cc exited with 1", "the build command"),
    ],
)
def test_a_failure_is_told_up_to_where_it_quotes_the_program(reason, kind):
    assert kind_of_failure(reason) == kind
