"""Git refs: which commit one means, and a checkout of it."""

import re
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError
from leakmatrix.images import store
from leakmatrix.images.processes import call, without_passwords
from leakmatrix.matrix.cells import GitRef


def git(*arguments: str | Path, failure: str = "git failed") -> str:
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return call(["git", *arguments], failure, variables=variables, may_prompt=True)  # ssh may


def commit_of(source: GitRef, *, refresh: bool = False) -> str:
    """A branch is looked up in every run; a remote tag and a commit only once."""
    if re.fullmatch(r"[0-9a-f]{40}", source.ref):
        return source.ref
    if source.url.startswith(("file:", "/")):
        return _look_up(source)[0]

    def recall(max_age: float | None) -> tuple[str, bool]:
        return store.remember(
            store.digest("git", source),
            tuple[str, bool],
            lambda: _look_up(source),
            what=f"{source.ref} of {without_passwords(source.url)}",
            max_age=max_age,
        )

    commit, moves = recall(None)
    return recall(store.age_of_run())[0] if moves or refresh else commit


def _look_up(source: GitRef) -> tuple[str, bool]:
    """The ref's commit, and whether the ref may move."""
    try:
        listing = git("ls-remote", "--", source.url, failure=f"cannot reach {source.url}")
    except BuildError as error:
        raise store.Unreachable(str(error), error.log) from error
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for prefix in ("", "refs/", "refs/tags/", "refs/heads/"):
        name = prefix + source.ref
        if name in commits:
            return commits.get(name + "^{}", commits[name]), not name.startswith("refs/tags/")
    commit = _find(_mirror(source.url, update=True), source.ref)
    if commit is None:
        raise BuildError(f"{without_passwords(source.url)} has no ref {source.ref!r}")
    return commit, not commit.startswith(source.ref)


def line_between(url: str, one: str, other: str) -> list[tuple[str, str]]:
    """A chain of commits and their subjects, from the older of two to the newer; empty if none.

    At a merge it follows the first parent that descends from the older commit.
    """
    mirror = _mirror(url, update=False)
    if not (_find(mirror, one) and _find(mirror, other)):
        _mirror(url, update=True)
    log = ["-C", str(mirror), "log", "--no-show-signature", "--format=%H %P%x00%s"]
    for old, new in ((one, other), (other, one)):
        listing = git(*log, "--ancestry-path", f"{old}..{new}", failure=f"{url} lacks a commit")
        if listing or old == new:
            listing += git(*log, "--max-count=1", old)
            rows = (row.partition("\0") for row in listing.rstrip("\n").split("\n"))
            commits = {ids.split()[0]: (ids.split()[1:], subject) for ids, _, subject in rows}
            line = [new]
            while line[-1] != old:
                line.append(next(parent for parent in commits[line[-1]][0] if parent in commits))
            return [(commit, commits[commit][1]) for commit in reversed(line)]
    return []


def check_out(url: str, commit: str, to: Path) -> None:
    mirror = _mirror(url, update=False)
    if not _find(mirror, commit) and not _find(_mirror(url, update=True), commit):
        failure = f"{url} has no commit {commit}"
        git("-C", mirror, "fetch", "--quiet", "origin", commit, failure=failure)
    git("clone", "--quiet", "--shared", "--no-checkout", "--", mirror, to)
    git("-C", to, "remote", "set-url", "--", "origin", url)  # submodules may be relative to it
    git("-C", to, "checkout", "--quiet", "--detach", commit)
    if (to / ".gitmodules").exists():
        local = ["-c", "protocol.file.allow=always"] if url.startswith(("file:", "/")) else []
        update = ["submodule", "update", "--init", "--recursive"]
        git(*local, "-C", to, *update, failure=f"cannot fetch the submodules of {url}")


def _mirror(url: str, *, update: bool) -> Path:
    key, failure = store.digest(url), f"cannot fetch {url}"
    new = not (cache_dir("git") / key / store.WHOLE).exists()
    clone = ["clone", "--quiet", "--bare", "--no-hardlinks", "--", url]
    mirror = store.folder("git", key, lambda to: git(*clone, to, failure=failure))
    if update and not new:
        with store.exclusively(f"git-{key}"):
            refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            git("-C", mirror, "fetch", "--quiet", "--prune", "origin", *refs, failure=failure)
    return mirror


def _find(mirror: Path, ref: str) -> str | None:
    try:
        found = git("-C", mirror, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
    except BuildError:
        return None
    return found.strip()
