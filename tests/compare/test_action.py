"""The steps of action.yml. benchmarks/gate_workflows.py runs them in their workflow."""

import json
import os
import re
from pathlib import Path

import pytest
from compare import github, library
from trees import git, write

from leakmatrix.compare import action
from leakmatrix.errors import UsageError


@pytest.fixture
def api(tmp_path, monkeypatch):
    with github.serving() as server:
        variables = {
            **{
                f"GITHUB_{name}": tmp_path / name
                for name in ("STEP_SUMMARY", "OUTPUT", "EVENT_PATH")
            },
            **dict.fromkeys(("GITHUB_API_URL", "GITHUB_SERVER_URL"), server.url),
            **dict.fromkeys(("REPORT", "RUNNER_TEMP", "LEAKMATRIX_CACHE"), tmp_path),
            "GITHUB_REPOSITORY": github.REPOSITORY,
            "GITHUB_RUN_ID": 1,
            "NAME": "leaks",
            "TOKEN": "made-up",
            "FILE": "matrix.yaml",
            "BASE": "",
            "no_proxy": "127.0.0.1",
        }
        monkeypatch.setattr(os, "environ", os.environ | {k: str(v) for k, v in variables.items()})
        yield server


def happen(name, event):
    os.environ["GITHUB_EVENT_NAME"] = name
    Path(os.environ["GITHUB_EVENT_PATH"]).write_text(json.dumps(event))


def report(folder, text, **pull):
    write(folder, {"comment.md": text})
    happen("pull_request", github.pull_request(**pull))
    action.report()
    return (folder / "STEP_SUMMARY").read_text()


def outputs(folder):
    found = re.findall(r"(?s)(\w+)<<(\w+)\n(.*?)\n\2\n", (folder / "OUTPUT").read_text())
    return {name: value for name, _, value in found}


def test_one_comment_is_kept_up_to_date_also_when_there_is_no_result(api, tmp_path):
    quoted = "<!-- leakmatrix: leaks -->\nsomeone's copy"
    for _ in range(github.PER_PAGE + 1):
        github.add_comment(api, quoted, "User")
    report(tmp_path, "red")
    report(tmp_path, "green")
    *theirs, ours = api.comments
    assert ({c["body"] for c in theirs}, ours["body"].splitlines()[1]) == ({quoted}, "green")
    report(tmp_path, None)
    assert "could not compare" in ours["body"]
    assert api.writes == ["POST", "PATCH", "PATCH"]


def test_a_fork_gets_the_summary_alone(api, tmp_path):
    assert (report(tmp_path, "red", fork=True), api.writes) == ("red", [])


def test_a_token_that_may_not_write_costs_only_the_comment(api, tmp_path, capsys):
    api.writable = False
    assert report(tmp_path, "green") == "green"
    assert "pull-requests: write" in capsys.readouterr().out


def test_the_base_is_what_the_pull_request_was_merged_into(api, tmp_path, monkeypatch):
    origin = tmp_path / "origin"
    named = library.create(origin, old=0)
    git(origin, "switch", "--quiet", "--create", "change")
    head = library.commit(origin, {"change": ""})
    git(origin, "switch", "--quiet", "main")
    newer = library.commit(origin, {"newer": ""})
    git(origin, "merge", "--quiet", "--no-edit", "change")
    merged = git(origin, "rev-parse", "HEAD")
    happen("pull_request", github.pull_request(head=head, base=named))
    for checked_out, base in ((merged, newer), (head, named)):
        monkeypatch.chdir(library.clone_as_github_does(origin, tmp_path / base, checked_out))
        action.base()
        assert outputs(tmp_path)["commit"] == base

    happen("pull_request_target", github.pull_request())  # which checks out the base itself
    with pytest.raises(UsageError, match="has no base"):
        action.base()


def test_a_private_base_is_fetched_whole_while_there_is_a_token(api, tmp_path, monkeypatch):
    api.root = tmp_path / "remote"
    origin, part = api.root / "owner/name", api.root / "owner/part"
    pinned = library.create(part)
    library.create(origin)
    modules = '[submodule "part"]\npath = part\nurl = git@127.0.0.1:owner/part\n'
    (write(origin, {".gitmodules": modules}) / "part").mkdir()
    git(origin, "update-index", "--add", "--cacheinfo", f"160000,{pinned},part")
    base = library.commit(origin, {})
    clone = library.clone_as_github_does(origin, tmp_path / "clone", library.commit(origin, {}))
    git(clone, "remote", "set-url", "origin", f"{api.url}/owner/name")
    monkeypatch.chdir(clone)
    os.environ |= {"GIT_SSH_COMMAND": "false", "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    happen("push", {"before": base, "repository": {"default_branch": "main"}})
    action.base()
    assert outputs(tmp_path)["commit"] == base
    assert [*tmp_path.glob("git/*/part/pyproject.toml")]


@pytest.mark.parametrize(("container", "runners"), [("", []), ("ab12", ["--runner=local"])])
def test_a_job_in_a_container_measures_in_that_container(api, monkeypatch, container, runners):
    os.environ |= {"TIER": "pr", "ARGS": "-k 'a b'", "CONTAINER": container}
    monkeypatch.setattr(os, "execv", lambda _, command: started.extend(command))
    started = []
    action.compare()
    assert started[-2 - len(runners) :] == [*runners, "-k", "a b"]
    assert started.count("--runner=local") == len(runners)


def test_the_plan_lists_the_drivers_that_have_a_runner(api, tmp_path, monkeypatch):
    library.create(tmp_path / "tiny", old=0)
    monkeypatch.chdir(tmp_path / "tiny")
    Path("matrix.yaml").write_text(f"drivers: [535, 580]\nicds: [none, nvidia]\n{library.MATRIX}")
    os.environ["DRIVERS"] = "580"
    action.plan()
    labels = ["self-hosted", "gpu", "nvidia-580"]
    assert json.loads(outputs(tmp_path)["gpu"]) == [{"name": "gpu-580", "labels": labels}]
