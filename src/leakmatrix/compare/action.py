"""The steps of action.yml, which passes its inputs as environment variables."""

import base64
import json
import os
import platform
import re
import shlex
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests

from leakmatrix import secret
from leakmatrix.cache import cache_dir
from leakmatrix.compare import repository
from leakmatrix.compare.cells import compared
from leakmatrix.compare.comment import FILE
from leakmatrix.compare.kept import FOLDER
from leakmatrix.errors import LeakmatrixError, UsageError
from leakmatrix.matrix.jobs import machines, served
from leakmatrix.matrix.loader import load
from leakmatrix.runners.builds import OBJECTS
from leakmatrix.text import one_line

NO_RESULT = "## leakmatrix could not compare this change\n\nThe job's log says why.\n"
TIMEOUT = 30  # seconds for one request


def plan() -> None:
    matrix = load(os.environ["FILE"])
    cells = served(compared(matrix, repository.top_of(matrix.path)), os.environ["DRIVERS"])
    jobs = [{"name": name, "labels": labels} for name, labels in machines(cells).items() if labels]
    _output(gpu=json.dumps(jobs))


def base() -> None:
    top = repository.top_of(Path(os.environ["FILE"]))
    _token = _lend_token_to_git()
    commit = repository.commit_of(top, os.environ["BASE"] or _base_of_event(top))
    repository.fetch_whole(top, commit)  # `compare` will have no token
    _output(
        commit=commit,
        # A wheel that was compiled in one image may not load in another.
        key=f"leakmatrix-gate-{_name()}-{''.join(platform.libc_ver())}-{commit}",
        kept="\n".join(str(cache_dir(part)) for part in (FOLDER, "wheels", OBJECTS)),
        report=str(Path(os.environ["RUNNER_TEMP"], f"leakmatrix-{uuid.uuid4().hex[:8]}")),
        artifact=f"leakmatrix-{_name()}",
    )


def compare() -> None:
    given = os.environ
    command = [sys.executable, "-I", "-m", "leakmatrix", "compare", given["BASE"]]
    command += [f"--file={given['FILE']}", f"--tier={given['TIER']}", f"--out={given['REPORT']}"]
    image, python = given.get("IMAGE"), given.get("INTERPRETER")
    command += [f"--image={image}"] * bool(image) + [f"--python={python}"] * bool(python)
    if given["CONTAINER"] and not image:  # an engine may answer too, but the job's tools are here
        command.append("--runner=local")
    try:
        command += shlex.split(given["ARGS"])
    except ValueError as error:
        raise UsageError(f"the input `args` cannot be read: {error}") from error
    os.execv(sys.executable, command)


def report() -> None:
    """Also after a failure, so that the comment of an earlier push does not stand for this one."""
    written = Path(os.environ["REPORT"], FILE)
    text = written.read_text("utf-8") if os.environ["REPORT"] and written.exists() else NO_RESULT
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(text)
    pull = _event().get("pull_request")
    if not pull or (pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"]:
        return  # a fork's token cannot write
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format(
        **os.environ
    )
    footer = f"\n<sub>For {pull['head']['sha']}. [The run]({run}) has the whole report.</sub>\n"
    try:
        _write_comment(pull["number"], text + footer)
    except requests.RequestException as error:
        advice = "Does the job have `pull-requests: write`?"
        print(f"::warning::The result is in the summary alone. {advice} {one_line(str(error))}")


def _base_of_event(top: Path) -> str:
    name, event = os.environ["GITHUB_EVENT_NAME"], _event()
    if name == "pull_request":
        # GitHub merges into the base branch as it is by then, which the event may not know yet.
        parents, pull = repository.parents_of_head(top), event["pull_request"]
        return parents[0] if parents[1:] == [pull["head"]["sha"]] else str(pull["base"]["sha"])
    if name == "merge_group":
        return str(event["merge_group"]["base_sha"])
    if name == "push":  # a new branch has only zeros before it
        default = f"origin/{event['repository']['default_branch']}"
        return str(event["before"] if event["before"].strip("0") else default)
    raise UsageError(f"the event {name} has no base: use pull_request, or give the input `base`")


def _lend_token_to_git() -> secret.Secret:
    """A private repository needs it. It is hidden in git's messages while the result lives."""
    token = os.environ["TOKEN"]
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    key = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader"
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    # The empty header drops one that the checkout has left.
    for number, header in enumerate(["", f"Authorization: Basic {login}"], first):
        os.environ[f"GIT_CONFIG_KEY_{number}"] = key
        os.environ[f"GIT_CONFIG_VALUE_{number}"] = header
        os.environ["GIT_CONFIG_COUNT"] = str(number + 1)
    return secret.Secret(token, parts=[login])


def _write_comment(number: int, text: str) -> None:
    marker = f"<!-- leakmatrix: {_name()} -->\n"
    issues = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}/issues".format(**os.environ)
    with requests.Session() as api:
        api.headers["Authorization"] = f"Bearer {os.environ['TOKEN']}"
        ours = (
            ("PATCH", f"{issues}/comments/{comment['id']}")
            for comment in _pages(api, f"{issues}/{number}/comments?per_page=100")
            if comment["body"].startswith(marker) and (comment["user"] or {}).get("type") == "Bot"
        )
        method, url = next(ours, ("POST", f"{issues}/{number}/comments"))
        api.request(method, url, json={"body": marker + text}, timeout=TIMEOUT).raise_for_status()


def _pages(api: requests.Session, url: str | None) -> Iterator[dict[str, Any]]:
    while url:
        answer = api.get(url, timeout=TIMEOUT)
        answer.raise_for_status()
        yield from answer.json()
        url = answer.links.get("next", {}).get("url")


def _name() -> str:
    return re.sub(r"[^\w.]+", "-", os.environ["NAME"], flags=re.ASCII)


def _event() -> dict[str, Any]:
    return dict(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()))


def _output(**values: str) -> None:
    end = uuid.uuid4().hex
    with open(os.environ["GITHUB_OUTPUT"], "a") as file:
        file.writelines(f"{name}<<{end}\n{value}\n{end}\n" for name, value in values.items())


if __name__ == "__main__":
    try:
        {step.__name__: step for step in (plan, base, compare, report)}[sys.argv[1]]()
    except LeakmatrixError as error:
        print(f"::error::{one_line(str(error))}")
        sys.exit(error.exit_code)
