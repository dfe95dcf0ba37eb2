"""The workflows' shell steps, run in order. benchmarks/gate_workflows.py runs their conditions."""

import configparser
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from compare.github import REPOSITORY, pages, pull_request, serving
from trees import git, write

from leakmatrix.environments import conda
from leakmatrix.starter import files
from leakmatrix.starter.origin import Origin

ROOT = Path(__file__).parents[2]
JOBS = yaml.safe_load(files.workflow("."))["jobs"]
ORIGIN = Origin("git+https://github.com/owner/leakmatrix@" + "ab" * 20)
BRANCH = "leakmatrix-history"
FETCH = "Fetch the history, and see whose the Pages site is"
HISTORY = '{"format": 1, "runs": []}'
LOGIN = (200, "<html>Sign in</html>")
LABEL = "leakmatrix-gpu"
BIN = Path(sys.executable).parent
MATRIX = """
    drivers: [580]
    icds: [none]
    libraries:
      model: {package: none, versions: [a, b, c, d, "e '$(touch hit)'"], scenarios: scenarios}
      card: {package: none, icds: nvidia, scenarios: scenarios}
"""


class GitHub:
    """Runs a job's steps whatever their `if` says, but for the install and the last `exit 1`."""

    def __init__(self, folder, server):
        self.folder, self.server, self.answers = folder, server, server.answers
        self.needs = {}
        server.root = folder / "remote"
        server.repository = server.root / REPOSITORY
        git(folder, "init", "--quiet", "--bare", str(server.repository))
        self.artifacts = {}
        self.started = 0

    def job(self, name, matrix=None, only=None):
        self.started += 1
        temp = self.folder / f"runner {self.started}"
        temp.mkdir()
        (temp / "output").touch()
        context = {"runner.temp": str(temp), "github.token": "made-up"} | self.needs
        context |= {f"matrix.{key}": value for key, value in (matrix or {}).items()}

        def expanded(values):
            return {
                key: re.sub(r"\$\{\{ (.*?) }}", lambda found: context.get(found[1], ""), str(value))
                for key, value in values.items()
            }

        codes = {}
        for step in JOBS[name]["steps"]:
            title = step.get("name")
            if only not in (None, title) or title == "Install leakmatrix":
                continue
            if "uses" in step:
                self.action(step["uses"].partition("@")[0], expanded(step["with"]))
            elif step["run"] != "exit 1":
                codes[title] = self.shell(step["run"], expanded(step.get("env", {})), temp)
        outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
        self.needs |= {f"needs.{name}.outputs.{key}": value for key, value in outputs.items()}
        return {title: code for title, code in codes.items() if code}, outputs, temp

    def action(self, name, inputs):
        if name == "actions/upload-artifact":
            self.artifacts[inputs["name"]] = Path(inputs["path"])
        elif name == "actions/download-artifact" and "name" in inputs:
            found = self.artifacts[inputs["name"]]
            (shutil.copytree if found.is_dir() else shutil.copy)(found, inputs["path"])
        elif name == "actions/download-artifact":
            found = [key for key in self.artifacts if Path(key).match(inputs["pattern"])]
            for key in found:  # a lone artifact gets no folder of its own
                shutil.copytree(self.artifacts[key], Path(inputs["path"], key * (len(found) > 1)))

    def shell(self, script, variables, temp):
        variables |= {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RUNNER_TEMP": str(temp),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
            "TIER": "all",
            "GITHUB_API_URL": self.server.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": self.server.url,
            "GITHUB_WORKFLOW": "leakmatrix",
            "GITHUB_RUN_ID": "1",
            "HISTORY_BRANCH": BRANCH,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.server.url}/oidc",
            "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
        }
        script = script.replace("leakmatrix run ", "leakmatrix run --runner local ")  # quicker
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=self.folder, env=os.environ | variables).returncode


@pytest.fixture
def github(tmp_path):
    with serving() as server:
        yield GitHub(tmp_path, server)


def verdicts(temp):
    results = json.loads((temp / "site/table.json").read_text())["results"]
    return sorted(f"{result['library']} {result['verdict']}" for result in results)


@pytest.mark.slow
def test_plan_two_shards_and_merge_then_again_with_shards_lost(github, tmp_path):
    write(tmp_path, {"matrix.yaml": MATRIX, "scenarios/loop.py": "def step(): pass"})
    failed, outputs, _ = github.job("plan")
    assert (failed, outputs["gpu"]) == ({}, "[]")
    first, second = json.loads(outputs["cpu"])
    for shard in (first, second):
        assert github.job("cpu", shard)[0] == {}

    failed, outputs, temp = github.job("merge")
    assert (failed, outputs) == ({}, {"keep": "true", "ours": "true"})
    assert verdicts(temp) == ["card not-run"] + ["model clean"] * 5
    assert "loop" in (temp / "summary").read_text()
    assert not (tmp_path / "hit").exists()

    assert github.job("history")[0] == {}
    del github.artifacts[f"results-{second['name']}"]
    failed, _, temp = github.job("merge")
    assert failed == {"Merge the results": 3}
    assert verdicts(temp) == ["card not-run"] + ["model clean"] * 3 + ["model not-run"] * 2
    assert "missing" in (temp / "summary").read_text()

    del github.artifacts[f"results-{first['name']}"]
    failed, _, temp = github.job("merge")
    assert failed == {"Merge the results": 3}
    assert verdicts(temp) == ["card not-run"] + ["model not-run"] * 5


def keep(github, history):
    """Run the job `history` after a merge that gave this."""
    github.artifacts["report"] = write(github.folder / "site", {"history.json": history})
    return github.job("history")[0]


def fetch(github):
    failed, outputs, temp = github.job("merge", only=FETCH)
    fetched = temp / "history.json"
    did = ["fails"] * bool(failed) + [word for word in ("keep", "ours") if word in outputs]
    return " ".join(did), fetched.read_text() if fetched.exists() else None


@pytest.mark.parametrize(
    ("site", "answers", "does", "history"),
    [
        ({}, {}, "keep ours", None),
        ({}, {"/site/": (200, ""), "/site/history.json": (200, HISTORY)}, "keep ours", HISTORY),
        ({"deployed_by": "docs"}, {"/site/": (200, "a manual")}, "keep", None),
        ({}, {"/site/history.json": LOGIN}, "keep", None),
        ({}, {"/site/history.json": (200, '{"message": "Sign in"}')}, "keep", None),
        ({"deployed_by": "leakmatrix"}, {"/site/history.json": LOGIN}, "fails", None),
        ({"deployed_by": "leakmatrix"}, {"/site/history.json": (403, "")}, "fails", None),
        ({"public": False}, {"/site/history.json": LOGIN}, "keep ours", None),
        ({"public": False, "deployed_by": "docs"}, {}, "keep", None),
        ({"public": False}, {"/repos/owner/name/deployments": (403, "")}, "fails", None),
        (
            {"deployed_by": "x"},
            {"/site/": LOGIN, "/repos/owner/name/actions/runs/8": (403, "")},
            "fails",
            None,
        ),
        ({"build_type": "legacy"}, {}, "keep", None),
        ({}, {"/repos/owner/name/pages": (404, "")}, "keep", None),
        ({}, {"/repos/owner/name/pages": (403, "")}, "fails", None),
    ],
)
def test_a_first_run_replaces_neither_a_history_nor_another_site(
    github, site, answers, does, history
):
    pages(github.server, **site)
    github.answers.update(answers)
    assert fetch(github) == (does, history)


def test_a_private_site_keeps_its_history_and_is_published_each_night_of_one_commit(github):
    pages(github.server, public=False)
    github.answers["/site/history.json"] = LOGIN
    for night, before in enumerate([None, HISTORY, HISTORY]):
        assert fetch(github) == ("keep ours", before)
        github.needs["needs.merge.outputs.page"] = str(night)
        assert keep(github, HISTORY) | github.job("publish")[0] == {}
        pages(github.server, public=False, deployed_by="leakmatrix")
    assert [*github.server.deployed.values()] == [0, 1, 2]

    assert keep(github, "stale") == {"Add the history to its branch": 1}  # as when it is run again
    assert git(github.server.repository, "show", f"{BRANCH}:history.json") == HISTORY
    github.server.fate = "deployment_content_failed"
    assert github.job("publish")[0] == {"Publish the table": 1}


@pytest.mark.parametrize(("held", "does"), [(LOGIN[1], "fails"), ("", "keep ours")])
def test_the_branch_holds_a_history_or_an_empty_file_that_starts_one(github, held, does):
    keep(github, held)
    assert fetch(github) == (does, None)


def test_the_signal_that_cancels_a_job_reaches_leakmatrix(tmp_path):
    program = tmp_path / "leakmatrix"
    program.write_text("#!/bin/bash\ntrap 'exit 42' INT\necho ready\nread -rt 20\n")
    program.chmod(0o755)
    [step] = [step for step in JOBS["gpu"]["steps"] if step.get("name") == "Run the cells"]
    with subprocess.Popen(
        ["bash", "-eo", "pipefail", "-c", step["run"] + "true"],  # bash execs a last command itself
        env={"PATH": f"{tmp_path}:{os.defpath}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGINT)
        assert job.wait() == 42


def test_a_job_saves_its_cache_under_a_new_key_whatever_it_found():
    action = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]
    for job in (JOBS["cpu"], action):
        restore, save = (step for step in job["steps"] if "actions/cache" in step.get("uses", ""))
        assert re.search(r"always\(\)|!cancelled\(\)", save["if"])
        assert re.search(r"run_id.*run_attempt", save["with"]["key"])
        assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
        assert save["with"]["path"] == restore["with"]["path"]


def test_only_the_gpu_job_leaves_hosted_runners_and_few_may_write():
    assert [name for name, job in JOBS.items() if job["runs-on"] != "ubuntu-latest"] == ["gpu"]
    assert [name for name, job in JOBS.items() if "write" in job["permissions"].values()] == [
        "images",
        "history",
        "publish",
    ]


@pytest.mark.parametrize(
    ("event", "payload", "taken"),
    [
        ("push", {}, True),
        ("schedule", {}, True),
        ("pull_request", pull_request(labels=["bug", LABEL]), True),
        ("pull_request", pull_request(labels=["bug"]), False),
        ("pull_request", pull_request(fork=True, labels=[LABEL]), False),
        ("pull_request", {"pull_request": {"labels": [{"name": LABEL}]}}, False),
        ("pull_request", None, False),
        ("pull_request_target", pull_request(labels=[LABEL]), False),
        ("", {}, False),
    ],
)
def test_the_runners_hook_ends_the_job_of_a_fork(tmp_path, event, payload, taken):
    worker, path = tmp_path / "Runner.Worker", tmp_path / "event.json"
    worker.symlink_to(shutil.which("bash"))
    path.write_text("" if payload is None else json.dumps(payload))
    command = [worker, "-c", '"$0"; echo $?', ROOT / "runners/refuse-pull-requests.sh"]
    environment = os.environ | {"GITHUB_EVENT_NAME": event, "GITHUB_EVENT_PATH": str(path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == ("0" if taken else "")


def test_the_runner_comes_back_after_a_clean_exit_and_its_guide_installs_what_it_calls():
    unit = configparser.ConfigParser()
    unit.read(ROOT / "runners/leakmatrix-runner.service")
    assert unit["Service"]["Restart"] == "always"
    guide = (ROOT / "runners/README.md").read_text()
    steps = (
        r"apt-get install .*jq",
        "installdependencies.sh",
        r"config\.sh",
        "pip install",
        "x doctor",
    )
    assert re.search("(?s)" + ".*".join(steps), guide)


@pytest.mark.slow
def test_actionlint_and_zizmor_pass(tmp_path):
    tools = conda.tools(conda.solve(["actionlint", "shellcheck"]))
    workflows = sorted((ROOT / ".github/workflows").glob("*.yml"))
    for cpu, gpu in ((True, False), (False, True), (True, True)):
        workflows.append(tmp_path / f"gate-{cpu}-{gpu}.yml")
        workflows[-1].write_text(files.gate(ORIGIN, cpu=cpu, gpu=gpu))
    shellcheck = tools / "bin/shellcheck"
    subprocess.run([tools / "bin/actionlint", "-shellcheck", shellcheck, *workflows], check=True)
    subprocess.run([shellcheck, *(ROOT / "runners").glob("*.sh")], check=True)
    zizmor = [BIN / "zizmor", "--offline", "--strict-collection", "--persona=pedantic"]
    subprocess.run([*zizmor, *workflows, ROOT / "action.yml"], check=True)
