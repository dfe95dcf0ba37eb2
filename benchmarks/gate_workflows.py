"""Runs the workflows' jobs and conditions under act, in its host mode.

Only GitHub's own actions and its API are stood in for. Every job really installs leakmatrix,
unless --no-install is given. Cells run in local folders.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.environments import conda
from leakmatrix.starter import files
from leakmatrix.starter.origin import Origin

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from compare import github, library  # noqa: E402
from trees import git, write  # noqa: E402

ORIGIN = Origin("git+https://github.com/owner/leakmatrix@" + "ab" * 20)
LABEL = "leakmatrix-gpu"
MATRIX = """\
drivers: [580]
libraries:
  tiny: {versions: [.], scenarios: [scenarios]}
  card: {package: none, gpu: true, scenarios: [scenarios]}
"""
STAND_INS = {
    "checkout": "checkout",
    "cache": "restore",
    "cache/restore": "restore",
    "cache/save": "save",
    "upload-artifact": "upload",
    "upload-pages-artifact": "upload",
    "download-artifact": "download",
}
NO_INSTALL = f"""#!/bin/sh
[ "$1 $2" = "-m venv" ] || exec '{sys.executable}' "$@"
mkdir -p "$3/bin" && ln -s /bin/true "$3/bin/pip" && ln -s "$0" "$3/bin/python"
ln -s '{Path(sys.executable).with_name("leakmatrix")}' "$3/bin/"
"""
INPUTS = ("path", "key", "restore-keys", "name", "pattern")


class Site:
    """A repository on a made-up GitHub, with runners."""

    def __init__(self, folder, api, act, install):
        self.folder, self.api, self.act = folder, api, act
        self.origin, self.runs = folder / "origin", itertools.count(1)
        library.create(self.origin, old=1000, other=0)
        self.main = library.commit(self.origin, {"matrix.yaml": MATRIX})
        api.root, api.repository = folder, folder / github.REPOSITORY  # where the history goes
        git(folder, "init", "--quiet", "--bare", str(api.repository))
        self.source = folder / "leakmatrix"
        for name in git(ROOT, "ls-files").splitlines():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.source / name)
        (cache := folder / "home/.cache/leakmatrix").mkdir(parents=True)
        for part in ("answers", "downloads", "locks", "toolkits"):
            (cache / part).symlink_to(cache_dir(part))
        if not install:
            write(folder, {"bin/python3": NO_INSTALL})
            (folder / "bin/python3").chmod(0o755)
        for name, function in STAND_INS.items():
            inputs = {key: f"${{{{ inputs.{key} }}}}" for key in INPUTS}
            step = {"shell": "bash", "env": {f"WITH_{k}": v for k, v in inputs.items()}}
            step["run"] = f'exec "{sys.executable}" "{ROOT}/benchmarks/gate_stand_in.py" {function}'
            action = {"inputs": {key: {"default": ""} for key in INPUTS}}
            step["id"] = "step"
            action["outputs"] = {"artifact_id": {"value": "${{ steps.step.outputs.id }}"}}
            action["runs"] = {"using": "composite", "steps": [step]}
            write(folder, {f"actions/{name}/action.yml": json.dumps(action)})

    def pull_request(self, *, fork=False, labels=(), **leaks):
        """The event, and the merge commit. The event names an older base, as GitHub's may."""
        git(self.origin, "checkout", "--quiet", "-B", "change", self.main)
        head = library.commit(self.origin, {library.SOURCE: library.source(**leaks)})
        git(self.origin, "checkout", "--quiet", "-B", "merged", self.main)
        git(self.origin, "merge", "--quiet", "--no-ff", "--no-edit", head)
        older = git(self.origin, "rev-parse", "main^")
        event = github.pull_request(fork=fork, labels=labels, head=head, base=older)
        return "pull_request", event, git(self.origin, "rev-parse", "HEAD")

    def night(self):
        return "schedule", {"repository": {"default_branch": "main"}}, self.main

    def run(self, workflow, event, payload, commit):
        """Gives the result of each job that ran, and the log."""
        folder = self.folder
        workflow = re.sub("(leakmatrix run|args:) ", r"\1 --runner=local ", workflow)
        write(folder, {"workflow.yml": workflow, "event.json": json.dumps(payload)})
        shutil.rmtree(folder / "home/.cache/leakmatrix/baselines", ignore_errors=True)
        variables = {
            "STORE": folder,
            "COMMIT": commit,
            "GITHUB_RUN_ID": next(self.runs),
            "GITHUB_REPOSITORY": github.REPOSITORY,
            "GITHUB_API_URL": self.api.url,
            "GITHUB_SERVER_URL": self.api.url,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.api.url}/oidc",
            "PIP_CACHE_DIR": folder / "pip",
        }
        pinned = re.findall(
            r"actions/([\w-]+)[\w/]*@(\w+)", workflow + (ROOT / "action.yml").read_text()
        )
        places = {f"actions/{name}@{ref}": folder / "actions" / name for name, ref in pinned}
        command = [self.act, event, "--json", "--no-skip-checkout", "--no-cache-server"]
        command += ["--container-daemon-socket=-", "--artifact-server-addr=127.0.0.1"]
        command += ["--concurrent-jobs=1", "--var=LEAKMATRIX_GPU_RUNNERS=all"]
        command += ["--secret=GITHUB_TOKEN=made-up", f"--action-cache-path={folder}/act"]
        command += [f"--workflows={folder}/workflow.yml", f"--eventpath={folder}/event.json"]
        command += [f"--platform={label}=-self-hosted" for label in ("ubuntu-latest", "nvidia-580")]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        for name, place in (places | {ORIGIN.action: self.source}).items():
            command.append(f"--local-repository={name}={place}")
        home = {"HOME": str(folder / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        home["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        inherited = {
            k: v for k, v in os.environ.items() if not re.match("XDG_|LEAKMATRIX_CACHE", k)
        }
        done = subprocess.run(
            command, cwd=self.origin, env=inherited | home, capture_output=True, text=True
        )
        lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        log = "\n".join(f"{line.get('jobID')}: {line['msg'].rstrip()}" for line in lines)
        self.log = log + done.stderr
        results = {line["jobID"]: line["jobResult"] for line in lines if "jobResult" in line}
        return {job: result for job, result in results.items() if result != "skipped"}

    def expect(self, what, seen, wanted):
        if seen != wanted:
            sys.exit(f"{self.log}\n\nWRONG: {what}: {seen!r}, and not {wanted!r}")
        print(f"ok: {what}", flush=True)


def gate(site):
    workflow, comments = files.gate(ORIGIN, cpu=True, gpu=True), site.api.comments
    jobs = site.run(workflow, *site.pull_request(old=1000, other=2000))
    site.expect("a new leak fails the gate", jobs, {"leaks": "failure"})
    site.expect("its comment", ["leaks more than" in c["body"] for c in comments], [True])
    site.expect("the base is what was merged into", site.main[:10] in comments[0]["body"], True)

    jobs = site.run(workflow, *site.pull_request(old=0, other=0))
    site.expect("a fix passes", jobs, {"leaks": "success"})
    site.expect("the comment is updated", ["### Fixed" in c["body"] for c in comments], [True])
    site.expect("the base came from the red run's cache", "were kept" in comments[0]["body"], True)

    jobs = site.run(workflow, *site.pull_request(fork=True, labels=[LABEL], old=1000, other=0))
    site.expect("a fork gets no GPU by the label", jobs, {"leaks": "success"})
    site.expect("nor a comment", site.api.writes, ["POST", "PATCH"])
    site.expect("but a summary", "Summary - ## ✓ Nothing leaks more" in site.log, True)

    workflow = files.gate(ORIGIN, cpu=False, gpu=True)
    jobs = site.run(workflow, *site.pull_request(labels=[LABEL], old=1000, other=0))
    wanted = {"plan": "success", "gpu": "failure"}
    site.expect("a branch gets the GPU job, which fails with no card", jobs, wanted)


def matrix(site):
    workflow = files.workflow(str(site.source))
    jobs = site.run(workflow, *site.night())
    wanted = {"plan": "success", "cpu": "failure", "gpu": "failure", "merge": "failure"}
    wanted |= {"history": "success", "publish": "success"}
    site.expect("a night with a leak is red, and published", jobs, wanted)
    [summary] = site.folder.glob("artifacts/*/pages-*/summary.md")
    site.expect("in full", "quick" in summary.read_text(), False)
    site.expect("it saves its cache", len(list(site.folder.glob("caches/leakmatrix-cpu-*"))), 1)

    site.run(workflow, *site.night())
    site.expect("a second night of that commit is published too", len(site.api.deployed), 2)

    jobs = site.run(workflow, *site.pull_request(fork=True, labels=[LABEL], old=0, other=0))
    passed = dict.fromkeys(("plan", "cpu", "merge"), "success")
    site.expect("a fork gets no GPU by the label, and no publishing", jobs, passed)
    site.expect("and a quick pass", "quick" in site.log, True)

    jobs = site.run(workflow, *site.pull_request(old=0, other=0))
    site.expect("a branch gets none without the label", jobs, passed)

    jobs = site.run(workflow, *site.pull_request(labels=[LABEL], old=0, other=0))
    site.expect("and gets it with the label", jobs, passed | {"gpu": "failure", "merge": "failure"})


def main():
    cases = {case.__name__: case for case in (gate, matrix)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=cases, help="default: all")
    parser.add_argument("--no-install", action="store_true", help="jobs use this environment")
    args = parser.parse_args()
    act = conda.tools(conda.solve(["act"])) / "bin/act"
    with tempfile.TemporaryDirectory() as folder, github.serving() as api:
        site = Site(Path(folder), api, act, install=not args.no_install)
        for name in args.case or cases:
            cases[name](site)


if __name__ == "__main__":
    main()
