"""The workflow's own shell steps, run in order with stand-ins for what GitHub provides."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from leakmatrix.commands.init import workflow
from leakmatrix.images import conda

ROOT = Path(__file__).parents[2]
JOBS = yaml.safe_load(workflow("."))["jobs"]
BIN = Path(sys.executable).parent
MATRIX = """
    drivers: [580]
    icds: [none]
    libraries:
      model: {package: none, versions: [a, b, c, d, "e '$(touch hit)'"], scenarios: scenarios}
      card: {package: none, icds: nvidia, scenarios: scenarios}
"""


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.answers.get(self.path.partition("?")[0], (404, ""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class GitHub:
    """Runs a job's steps whatever their `if` says, but for the install and the last `exit 1`."""

    def __init__(self, folder, url, answers):
        self.folder, self.url, self.answers = folder, url, answers
        self.artifacts = {}
        self.started = 0

    def job(self, name, matrix=None, only=None):
        self.started += 1
        temp = self.folder / f"runner {self.started}"
        temp.mkdir()
        (temp / "output").touch()
        context = {"runner.temp": str(temp), "github.token": "token"}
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
        return {title: code for title, code in codes.items() if code}, outputs, temp

    def action(self, name, inputs):
        if name == "actions/upload-artifact":
            self.artifacts[inputs["name"]] = Path(inputs["path"])
        elif name == "actions/download-artifact" and "name" in inputs:
            shutil.copy(self.artifacts[inputs["name"]], inputs["path"])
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
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_RUN_ID": "1",
            "DOCKER_HOST": f"unix://{temp}/none.sock",  # the local runner is quicker
            "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
        }
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=self.folder, env=os.environ | variables).returncode


@pytest.fixture
def github(project):
    with http.server.HTTPServer(("127.0.0.1", 0), Pages) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.answers = {
            "/repos/owner/name/pages": (200, json.dumps({"html_url": f"{url}/site/"}))
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield GitHub(project, url, server.answers)
        server.shutdown()


def verdicts(temp):
    results = json.loads((temp / "site/table.json").read_text())["results"]
    return sorted(f"{result['library']} {result['verdict']}" for result in results)


@pytest.mark.slow
def test_plan_two_shards_and_merge_then_again_with_shards_lost(github, load_text, project):
    load_text(MATRIX)
    failed, outputs, _ = github.job("plan")
    assert (failed, outputs["gpu"]) == ({}, "[]")
    first, second = json.loads(outputs["cpu"])
    for shard in (first, second):
        assert github.job("cpu", shard)[0] == {}

    failed, outputs, temp = github.job("merge")
    assert (failed, outputs) == ({}, {"ours": "true"})
    assert verdicts(temp) == ["card not-run"] + ["model clean"] * 5
    assert "loop" in (temp / "summary").read_text()
    assert not (project / "hit").exists()

    github.answers["/site/history.json"] = (200, (temp / "site/history.json").read_text())
    del github.artifacts[f"results-{second['name']}"]
    failed, _, temp = github.job("merge")
    assert failed == {"Merge the results": 3}
    assert verdicts(temp) == ["card not-run"] + ["model clean"] * 3 + ["model not-run"] * 2
    assert "missing" in (temp / "summary").read_text()

    del github.artifacts[f"results-{first['name']}"]
    failed, _, temp = github.job("merge")
    assert failed == {"Merge the results": 3}
    assert verdicts(temp) == ["card not-run"] + ["model not-run"] * 5


@pytest.mark.parametrize(
    ("answers", "publishes", "history"),
    [
        ({}, True, None),
        ({"/site/": (200, "ours"), "/site/history.json": (200, "kept")}, True, "kept"),
        ({"/site/": (200, "the project's manual")}, False, None),
        ({"/site/history.json": (403, "")}, False, None),
        ({"/repos/owner/name/pages": (404, "")}, False, None),
    ],
)
def test_publishing_replaces_neither_a_history_nor_another_site(
    github, answers, publishes, history
):
    github.answers.update(answers)
    _, outputs, temp = github.job("merge", only="Fetch the published history")
    fetched = temp / "history.json"
    assert ("ours" in outputs) == publishes
    assert (fetched.read_text() if fetched.exists() else None) == history


def test_only_the_gpu_job_leaves_hosted_runners_and_never_for_a_pull_request():
    assert [name for name, job in JOBS.items() if job["runs-on"] != "ubuntu-latest"] == ["gpu"]
    assert re.fullmatch(r"github.event_name != 'pull_request' && [^|]*", JOBS["gpu"]["if"])
    assert [name for name, job in JOBS.items() if "write" in job["permissions"].values()] == [
        "publish"
    ]


@pytest.mark.parametrize(
    ("event", "output"),
    [("push", "0"), ("schedule", "0"), ("pull_request", ""), ("pull_request_target", ""), ("", "")],
)
def test_the_runners_hook_ends_the_job_of_a_pull_request(tmp_path, event, output):
    worker = tmp_path / "Runner.Worker"
    worker.symlink_to(shutil.which("bash"))
    command = [worker, "-c", '"$0"; echo $?', ROOT / "runners/refuse-pull-requests.sh"]
    environment = os.environ | {"GITHUB_EVENT_NAME": event}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == output


@pytest.mark.slow
def test_actionlint_and_zizmor_pass():
    tools = conda.tools(conda.solve(["actionlint", "shellcheck"]))
    files = sorted((ROOT / ".github/workflows").glob("*.yml"))
    assert len(files) == 2
    shellcheck = tools / "bin/shellcheck"
    subprocess.run([tools / "bin/actionlint", "-shellcheck", shellcheck, *files], check=True)
    subprocess.run([shellcheck, *(ROOT / "runners").glob("*.sh")], check=True)
    subprocess.run([BIN / "zizmor", "--offline", "--persona=pedantic", *files], check=True)
