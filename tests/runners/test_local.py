"""The local runner on environments that it builds."""

import os
import signal
import subprocess

import pytest
from runners.support import CLEAN, HELD, processes, wait_until

from leakmatrix.results.store import WHOLE_CELL

pytestmark = pytest.mark.slow

LOCAL = ("--runner", "local")
EXTENSION = """\
#include <Python.h>
static PyObject *work(PyObject *self, PyObject *unused) {
    char *volatile block = malloc(256);
    free(block);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", NULL, -1, methods};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }
"""
SETUP = """\
from setuptools import Extension, setup
setup(name="demo", version="1", ext_modules=[Extension("demo", ["demo.c"])])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_and_a_finished_one_does_not(project, stop):
    project.scenarios(a=CLEAN, b=HELD)
    hold = project.hold()
    project.out.mkdir(parents=True)
    (project.out / "junit.xml").write_text('<?xml version="1.0"?><testsuites name="leakmatrix"/>')
    run = project.start(*LOCAL)
    wait_until(lambda: "a" in project.outcomes() or run.process.poll(), "the first result")
    wait_until(lambda: len(processes(project)) > 1, "the second scenario")
    os.killpg(run.process.pid, stop)  # as a terminal does
    run.finish(-stop if stop == signal.SIGKILL else 130)
    wait_until(lambda: not processes(project), "the probe's end")
    before = project.outcomes()
    assert {name: o.verdict for name, o in before.items()} == {"a": "clean", WHOLE_CELL: "error"}
    assert not (project.out / "junit.xml").exists()

    hold.unlink()
    assert "resuming: 1 of 2" in project.run(*LOCAL, expect=0)
    assert project.outcomes()["a"] == before["a"]
    assert project.verdicts() == {"a": "clean", "b": "clean"}
    if stop == signal.SIGINT:
        assert "resuming" not in project.run(*LOCAL, expect=0)


@pytest.fixture
def small_disk(project):
    project.out.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "small", project.out]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root")
    yield project.out
    subprocess.run(["umount", "--lazy", project.out], check=True)


def test_a_full_disk_loses_no_finished_result(project, small_disk):
    project.scenarios(a=CLEAN, b=HELD)
    hold = project.hold()
    run = project.start(*LOCAL)
    wait_until(lambda: list(small_disk.glob("cells/*.xml")) or run.process.poll(), "a result")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(4 << 20))
    hold.unlink()
    assert "No space left on device" in run.finish(3)
    assert project.outcomes()["a"].verdict == "clean"

    (small_disk / "ballast").unlink()
    assert "resuming: 1 of 2" in project.run(*LOCAL, expect=0)


def test_a_failed_build_costs_its_cell_and_shows_its_log(project):
    project.write("fails.sh", "echo 'the compiler said no'; exit 1\n")
    library = {"package": "none", "scenarios": ["scenarios"]}
    project.matrix({"libraries": {"bad": {**library, "script": "fails.sh"}, "good": library}})
    project.scenarios(fine=CLEAN)
    assert "| the compiler said no" in project.run(*LOCAL, expect=3)
    assert project.verdicts() == {WHOLE_CELL: "error", "fine": "clean"}


def test_an_uncommitted_change_to_a_c_extension_is_measured(project):
    source = project.write("demo/demo.c", EXTENSION)
    project.write("demo/setup.py", SETUP)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], cwd=source.parent, check=True, capture_output=True)
    project.matrix(package="demo", versions=["./demo"])
    project.scenarios(work="from demo import work\ndef step():\n    work()\n")
    project.run(*LOCAL, expect=0)

    source.write_text(EXTENSION.replace("    free(block);\n", ""))
    project.run(*LOCAL, expect=1)
    finding = project.outcomes()["work"].findings[0]
    assert (finding.meter, finding.per_step) == ("heap", pytest.approx(272, rel=0.1))
