"""`leakmatrix run` on the interpreter that runs the tests, so that nothing has to be built."""

import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from runners.support import CLEAN, HELD, LEAK, processes, wait_until

from leakmatrix.commands.run import environment_options
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results.store import SUFFIX, CellResult, load
from leakmatrix.runners.gpus import local_gpus

HERE = ("--python", sys.executable)
HOSTILE = "a \"b\" 'c' $(touch made) `touch made` ${HOME}\n; d\\"
no_gpu = pytest.mark.skipif(bool(local_gpus()), reason="this machine has a GPU")


def test_a_leak_fails_the_run_until_it_is_known(project):
    project.scenarios(fine=CLEAN, leaky=LEAK, _helper="raise SystemExit")
    output = project.run(*HERE, expect=1)
    assert project.verdicts() == {"fine": "clean", "leaky": "leak"}
    assert "runner: local" in output
    assert {"index.html", "junit.xml"} <= set(os.listdir(project.out))
    [result] = project.results()
    assert "already there" in result.environment
    assert sorted(os.listdir(project.out / "cells")) == [
        f"{result.cell.id}.leakmatrix.json",
        f"{result.cell.id}.xml",
    ]

    project.matrix({"known-leaks": [{"scenario": "leaky", "link": "https://example.org/1"}]})
    project.run(*HERE, expect=0)
    assert project.verdicts()["leaky"] == "leak"


@no_gpu
def test_a_gpu_cell_is_not_run_and_old_results_do_not_count(project):
    project.matrix({"icds": ["none", "nvidia"]})
    project.scenarios(fine=CLEAN)
    CellResult(
        cell=Axes(id="demo_nvidia", library="demo", icd="nvidia"),
        date=datetime(2026, 1, 1, tzinfo=UTC),
        outcomes=(Outcome("long_ago", "leak"),),
        identity=Identity(gpu="V100", driver="580.1"),
        recorded=True,
    ).save(project.folder / "reports/recorded/v100")
    output = project.run(*HERE, "--quick", expect=0)
    assert "not-run: needs an NVIDIA GPU" in output
    assert "recorded" in output
    assert project.verdicts()["long_ago"] == "leak"
    assert "1 new leak in recorded results" in (project.out / "badge.svg").read_text()
    project.run(project.out, command="report", expect=0)
    project.run(*HERE, "--only", "icd=nvidia", expect=3)
    assert "fine" not in project.verdicts()


@no_gpu
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("--require icd=nvidia --only version=1", 3),
        ("--require icd=nvidia --only icd=none --only version=1", 3),
        ("--require icd=none --only version=1", 0),
        ("--require icd=none --only version=1 --record", 0),
        ("--require icd=nvidia --only version=1 --record", 3),
        ("--require icd=amd", 2),
    ],
)
def test_require(project, arguments, code):
    project.matrix({"icds": ["none", "nvidia"]}, versions=["1", "2"])
    project.scenarios(fine=CLEAN)
    project.run(*HERE, *arguments.split(), expect=code)


def test_shards_and_cells_side_by_side_give_the_same_table(project):
    def table(folder):
        results = json.loads((project.folder / folder / "table.json").read_text())["results"]
        return {(result["version"], result["scenario"]): result["verdict"] for result in results}

    project.matrix(versions=["1", "2"])
    project.scenarios(fine=CLEAN, leaky=LEAK)
    for shard in "12":
        project.run(*HERE, f"--shard={shard}/2", "--require=icd=none", "--out", shard, expect=1)
    project.run("1", "2", "--out", "merged", command="report", expect=1)
    project.run(*HERE, "--jobs=2", "--out", "whole", expect=1)
    expected = {
        (v, s): verdict for v in "12" for s, verdict in [("fine", "clean"), ("leaky", "leak")]
    }
    assert table("merged") == table("whole") == expected


def test_a_cell_gets_its_own_variables_as_text_and_none_of_the_hosts(project):
    project.variables |= {"HOST_SECRET": "1", "OCL_ICD_FILENAMES": "libother.so"}
    project.matrix(env={"VALUE": HOSTILE}, versions=["$(touch made)'\""])
    check = f"""\
import os
import signal
assert os.environ["VALUE"] == {HOSTILE!r}
assert not {{"HOST_SECRET", "OCL_ICD_FILENAMES"}} & set(os.environ)
{CLEAN}"""
    project.write("scenarios/it's $(touch made).py", check)
    project.run(*HERE, expect=0)

    [result] = project.results()
    echo = 'leakmatrix() { printf "%s\\n" "$@"; }; ' + result.command
    words = subprocess.check_output(["sh", "-c", echo], cwd=project.folder, text=True).splitlines()
    assert words == [
        "run",
        "-f",
        "matrix.yaml",
        "--runner",
        "local",
        "--python",
        "PATH_TO_PYTHON",
        "--only",
        f"cell={result.cell.id}",
    ]
    assert not list(project.folder.rglob("made"))


def test_results_hold_no_path_of_the_host(project):
    project.scenarios(failing="def step(): raise ValueError(__file__)")
    project.variables["LEAKMATRIX_COMMIT"] = "abc123"
    project.run(*HERE, "--record", expect=3)
    [result] = project.results()
    assert (result.recorded, result.commit) == (True, "abc123")
    assert result.outcomes[0].file == "scenarios/failing.py"
    assert "ValueError: scenarios/failing.py" in result.outcomes[0].reason
    for file in filter(os.path.isfile, project.out.rglob("*")):
        assert str(project.folder.parent) not in file.read_text()


@pytest.mark.parametrize("git", [True, False])
def test_a_result_says_which_matrix_it_came_from(project, git):
    project.scenarios(leaky=LEAK)
    if git:
        (project.folder / ".git").mkdir()
    project.matrix(scenarios=["../scenarios"])
    project.write("sub/b/matrix.yaml", (project.folder / "matrix.yaml").read_text())
    project.write("sub/scenarios/leaky.py", LEAK)
    project.matrix({"known-leaks": [{"scenario": "leaky"}]})
    out = "reports/latest" if git else "sub/out"
    project.run(*HERE, "--quick", "-f", "sub/b/matrix.yaml", "--out", out, expect=1)
    project.run(out, command="report", expect=1)
    [path] = (project.folder / out).rglob(f"*{SUFFIX}")
    assert load(path).project == ("sub/b" if git else "")


@no_gpu
def test_a_broken_matrix_of_recorded_results_stops_the_run_before_it_begins(project):
    project.scenarios(fine=CLEAN)
    project.write("matrix-gpu.yaml", "libraries: [")
    last = project.write("reports/latest/table.json", '{"format": 1, "exit_code": 0}')
    CellResult(
        cell=Axes(id="card"),
        date=datetime(2026, 1, 1, tzinfo=UTC),
        outcomes=(Outcome("long_ago", "leak"),),
        identity=Identity(gpu="V100"),
        matrix="matrix-gpu.yaml",
        recorded=True,
    ).save(project.folder / "reports/recorded")
    assert "matrix-gpu.yaml:" in project.run(*HERE, expect=2)
    assert list(project.out.iterdir()) == [last]


def test_the_hint_reruns_a_cell_in_the_environment_that_it_had(project):
    project.scenarios(leaky=LEAK)
    python = project.write("env/python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project.run("--python", python, "--quick", "--only", "scenario=leaky", expect=1)
    hints = (project.out / "junit.xml").read_text()
    assert "leakmatrix run -f matrix.yaml --runner local --python env/python --quick" in hints
    assert "--scenario leaky --python env/python --only cell=" in hints


@pytest.mark.parametrize(
    ("python", "image", "words"),
    [
        (None, None, ""),
        ("python3.13", None, "--python python3.13"),
        ("sub/python", None, "--python ./python"),
        (".venv/bin/python", None, "--python ../.venv/bin/python"),
        ("../outside/python", None, "--python PATH_TO_PYTHON"),
        (None, "mine:1", "--image mine:1"),
        ("/usr/bin/python3", "mine:1", "--image mine:1 --python /usr/bin/python3"),
    ],
)
def test_an_environment_is_named_from_the_matrix(tmp_path, monkeypatch, python, image, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    assert environment_options(python, image, tmp_path / "sub") == words.split()


def test_the_wrong_version_is_an_error(project):
    project.matrix(package="pytest", versions=["1.0"])
    project.scenarios(fine=CLEAN)
    project.run(*HERE, expect=3)
    assert "not 1.0" in project.outcomes()["fine"].reason


def test_a_scenario_that_kills_the_probe_costs_its_own_result(project):
    project.scenarios(a=CLEAN, b="import os\nos.kill(os.getppid(), 9)\nos._exit(0)", c=CLEAN)
    project.run(*HERE, expect=3)
    assert project.verdicts() == {"a": "clean", "b": "error", "c": "clean"}


def test_two_runs_on_one_folder_take_turns(project):
    project.scenarios(held=HELD)
    hold = project.hold()
    first = project.start(*HERE).reach("at a time")
    second = project.start(*HERE).reach("waiting for another run")
    hold.unlink()
    first.finish(0)
    second.finish(0)
    assert project.verdicts() == {"held": "clean"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--python", "no-such-python"], "no such program"),
        ([*HERE, "--runner", "docker"], "needs --image"),
        (["--image", "x", "--runner", "local"], "needs containers"),
        ([*HERE, "--out", "matrix.yaml"], "--out takes a folder"),
        (["--jobs", "0"], "above 0"),
    ],
)
def test_bad_usage(project, arguments, message):
    project.scenarios(fine=CLEAN)
    assert message in project.run(*arguments, expect=2)


@pytest.mark.parametrize("runner", ["docker", "auto"])
def test_a_named_engine_is_not_quietly_replaced(project, runner):
    project.scenarios(fine=CLEAN)
    project.variables["DOCKER_HOST"] = f"unix://{project.folder}/absent"
    assert "no container engine answers" in project.run("--runner", runner, expect=3)
    assert not project.results()


def test_a_narrowed_run_leaves_the_other_results_alone(project):
    project.scenarios(fine=CLEAN, leaky=LEAK)
    project.run(*HERE, "--quick", expect=1)
    whole = project.results()
    assert {o.scenario: o.quick for o in whole[0].outcomes} == {"fine": True, "leaky": False}
    assert "--tier pr" in project.run(*HERE, "--tier=pr", "--only", "scenario=fine", expect=0)
    assert project.verdicts() == {"fine": "clean"}
    assert [result for result in project.results() if not result.narrowed] == whole
    project.run(project.out / "cells", command="report", expect=1)
    project.run(*HERE, "--only", "scenario=absent", expect=3)
    typo = ("--only", "scenario=fine", "--only", "scenario=laeky")
    assert "named 'laeky'" in project.run(*HERE, "--quick", *typo, expect=3)


def test_a_narrowed_run_answers_only_for_the_files_that_may_hold_what_it_names(project):
    project.scenarios(fine=CLEAN, broken="import no_such_module")
    project.run(*HERE, "--quick", "--only", "scenario=fine", expect=0)
    assert project.verdicts() == {"fine": "clean"}
    project.run(*HERE, "--quick", "--only", "scenario=fin*", expect=3)
    assert project.verdicts() == {"fine": "clean", "broken": "error"}


@pytest.mark.parametrize("name", ["index.html", "cells/demo_none.xml"])
def test_a_file_of_the_users_stops_the_run_before_it_begins(project, name):
    project.scenarios(fine=CLEAN)
    mine = project.write(f"docs/{name}", "mine")
    assert f"docs/{name}" in project.run(*HERE, "--out", "docs", expect=2)
    files = filter(os.path.isfile, (project.folder / "docs").rglob("*"))
    assert {file: file.read_text() for file in files} == {mine: "mine"}


@pytest.mark.parametrize("stop", ["hang-up", "dead parent"])
def test_a_cancelled_job_ends_its_probes(project, stop):
    project.scenarios(held=f"open({str(project.folder / '.began')!r}, 'w')\n{HELD}")
    project.hold()
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-m", "leakmatrix", "run", *HERE]
    with subprocess.Popen(
        command,
        cwd=project.folder,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=_in_front,
    ) as shell:
        wait_until((project.folder / ".began").exists, "the scenario")
        if stop == "hang-up":
            os.killpg(shell.pid, signal.SIGHUP)
        else:
            shell.kill()
        assert shell.communicate(timeout=60)[1].endswith(b"leakmatrix: stopped\n")
    wait_until(lambda: not processes(project), "the probe's end")


def _in_front():
    """The tests themselves may run in the background or under nohup."""
    for each in (signal.SIGINT, signal.SIGHUP):
        signal.signal(each, signal.SIG_DFL)
