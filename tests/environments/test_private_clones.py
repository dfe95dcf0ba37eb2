"""The base's checkout from a clone as a CI job has it: shallow, private and another user's."""

import os
import shutil
from pathlib import Path

import pytest
from environments.forge import basic, forge
from environments.projects import commit
from trees import git, write

from leakmatrix import secret
from leakmatrix.compare import repository
from leakmatrix.environments.commits import check_out, commit_of
from leakmatrix.environments.worktree import snapshot
from leakmatrix.errors import UsageError
from leakmatrix.git import describe
from leakmatrix.matrix.cells import GitRef

LOGIN = "x-access-token:MARK0of0the0job"
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")


@pytest.fixture(autouse=True)
def _plain_git(cache, monkeypatch):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_SSH": "false"}
    for name, value in (settings | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("SUDO_UID", raising=False)


@pytest.fixture
def server(tmp_path):
    with forge(tmp_path / "www", lambda _, logins: logins == [basic(LOGIN)]) as url:
        yield url


def give_away(folder):
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, 65534, 65534)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_a_job_clones(server, tmp_path, *, lfs=False):
    """Gives the clone, which stands on the change, and the commit of its base."""
    header = f"http.{server}/.extraheader=Authorization: {basic(LOGIN)}"
    git(tmp_path, "clone", "--depth=1", "-c", header, f"{server}/main.git", "clone")
    clone = tmp_path / "clone"
    instead = f"url.{server}/.insteadOf=git@127.0.0.1:"
    git(clone, "-c", header, "-c", instead, "submodule", "update", "--init", "--depth=1")
    if lfs:
        git(clone, "lfs", "install", "--local")
        git(clone, "lfs", "pull")
    return clone, repository.commit_of(clone, "HEAD~1")


def with_a_moved_submodule(tmp_path):
    origin, link = tmp_path / "www/main.git", '[submodule "p"]\npath = p\nurl = git@127.0.0.1:p.git'
    commit(origin, {".gitmodules": link})
    for text in ("base", "change"):
        part = commit(tmp_path / "www/p.git", {"b.c": text})
        git(origin, "update-index", "--add", "--cacheinfo", f"160000,{part},p")
        commit(origin, {"a": text})


def test_a_submodule_at_an_ssh_address_is_fetched_with_the_clones_login(server, tmp_path):
    with_a_moved_submodule(tmp_path)
    clone, base = as_a_job_clones(server, tmp_path)
    assert (check_out(clone.as_uri(), base, tmp_path / "to") / "p/b.c").read_text() == "base"
    assert not any(basic(LOGIN).encode() in data for data in files_of(tmp_path / "to").values())


def test_what_was_fetched_whole_needs_no_server_later(server, tmp_path):
    with_a_moved_submodule(tmp_path)
    clone, base = as_a_job_clones(server, tmp_path)
    repository.fetch_whole(clone, base)
    shutil.rmtree(tmp_path / "www")
    assert (check_out(clone.as_uri(), base, tmp_path / "to") / "p/b.c").read_text() == "base"


def test_a_submodule_that_the_clone_does_without_need_not_be_reachable(server, tmp_path, capsys):
    with_a_moved_submodule(tmp_path)
    git(tmp_path, "clone", "www/main.git", "clone")
    clone = tmp_path / "clone"
    to = check_out(clone.as_uri(), repository.commit_of(clone, "HEAD~1"), tmp_path / "to")
    assert (to / "a").read_text() == "base"
    assert "submodule p, so it stays empty" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
@pytest.mark.parametrize("lfs", [True, False])
def test_lfs_files_are_as_the_clone_has_them(server, tmp_path, lfs):
    commit(origin := tmp_path / "www/main.git", {".gitattributes": "*.bin filter=lfs"})
    git(origin, "lfs", "install", "--local")
    commit(origin, {"same.bin": "same", "new.bin": "base"})
    commit(origin, {"new.bin": "change"})
    clone, base = as_a_job_clones(server, tmp_path, lfs=lfs)
    git(clone, "lfs", "install", "--local")
    for kept in origin.glob(".git/lfs/objects/*/*/*"):
        if kept.read_text() == "same" or not lfs:
            kept.unlink()
    repository.fetch_whole(clone, base)
    shutil.rmtree(origin)
    to = check_out(clone.as_uri(), base, tmp_path / "to")
    texts = [(to / name).read_text()[:7] for name in ("same.bin", "new.bin")]
    assert texts == (["same", "base"] if lfs else ["version"] * 2)


def test_a_login_in_a_url_serves_git_and_is_written_nowhere(server, tmp_path, cache):
    part = commit(tmp_path / "www/p.git", {"b.c": "part"})
    link = '[submodule "p"]\npath = p\nurl = ../p.git'
    commit(origin := tmp_path / "www/main.git", {".gitmodules": link})
    git(origin, "update-index", "--add", "--cacheinfo", f"160000,{part},p")
    head = commit(origin, {"a": ""})
    url = secret.in_url(f"{server}/main.git".replace("//", f"//{LOGIN}@"))
    assert commit_of(GitRef(url=url, ref="main")) == head
    assert (check_out(url, head, cache / "to") / "p/b.c").read_text() == "part"
    assert [path for path, data in files_of(cache).items() if b"MARK" in data] == []


@needs_root
def test_another_users_checkout_is_read_and_left_as_it_is(server, tmp_path):
    with_a_moved_submodule(tmp_path)
    clone, base = as_a_job_clones(server, tmp_path)
    head = git(clone, "rev-parse", "HEAD")
    give_away(write(clone, {"leaks/matrix.yaml": "", "a": "edited"}))
    before = files_of(clone)
    assert repository.top_of(clone / "leaks/matrix.yaml") == clone
    assert describe(clone / "leaks") == f"{head}-dirty"
    assert (snapshot(clone).head.commit, "p/b.c" in snapshot(clone).files) == (head, True)
    assert (check_out(clone.as_uri(), base, tmp_path / "to") / "p/b.c").read_text() == "base"
    assert files_of(clone) == before


@needs_root
def test_a_strangers_repository_above_our_folder_is_not_trusted(tmp_path):
    commit(shared := tmp_path / "shared", {"a": ""})
    give_away(shared)
    write(shared, {"mine/matrix.yaml": ""})
    with pytest.raises(UsageError, match="dubious ownership"):
        repository.top_of(Path(shared, "mine/matrix.yaml"))
