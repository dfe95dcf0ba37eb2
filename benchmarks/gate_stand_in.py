"""What gate_workflows.py runs in place of GitHub's own actions. STORE is their storage."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

STORE = Path(os.environ["STORE"])
INPUTS = {k.removeprefix("WITH_"): v for k, v in os.environ.items() if k.startswith("WITH_")}
ARTIFACTS = STORE / "artifacts" / os.environ["GITHUB_RUN_ID"]


def copy(source, to):
    to.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        subprocess.run(["cp", "--archive", "--link", "--force", f"{source}/.", to], check=True)
    else:
        shutil.copy(source, to)


def checkout():
    for command in (
        ["init", "--quiet"],
        ["remote", "add", "origin", (STORE / "origin").as_uri()],
        ["fetch", "--quiet", "--no-tags", "--depth=1", "origin", os.environ["COMMIT"]],
        ["checkout", "--quiet", "--detach", os.environ["COMMIT"]],
    ):
        subprocess.run(["git", *command], check=True)


def cached():
    return enumerate(Path(line).expanduser() for line in INPUTS["path"].splitlines())


def restore():
    entries = sorted(STORE.glob("caches/*"), key=os.path.getmtime, reverse=True)
    for prefix in (INPUTS["key"], *INPUTS["restore-keys"].splitlines()):
        if found := next((entry for entry in entries if entry.name.startswith(prefix)), None):
            for number, path in cached():
                copy(found / str(number), path)
            return


def save():
    if not (entry := STORE / "caches" / INPUTS["key"]).exists():  # a cache is never replaced
        for number, path in cached():
            copy(path, entry / str(number))


def upload():
    copy(Path(INPUTS["path"]), ARTIFACTS / INPUTS["name"])
    with open(os.environ["GITHUB_OUTPUT"], "a") as output:
        print(f"id={os.environ['GITHUB_RUN_ID']}", file=output)


def download():
    found = sorted(ARTIFACTS.glob(INPUTS["name"] or INPUTS["pattern"]))
    for artifact in found:  # a lone artifact gets no folder of its own
        copy(artifact, Path(INPUTS["path"], artifact.name if len(found) > 1 else ""))


globals()[sys.argv[1]]()
