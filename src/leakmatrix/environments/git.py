"""Git refs: which commit one means, and a checkout of it. A local repository is only read."""

import re
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from leakmatrix.cache import cache_dir
from leakmatrix.environments import store
from leakmatrix.environments.processes import CommandFailed, call, without_passwords
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef


def git(*arguments: str | Path, failure: str = "git failed") -> str:
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return call(["git", *arguments], failure, variables=variables, may_prompt=True)  # ssh may


def ask(repository: Path, *arguments: str) -> str | None:
    """git's answer of one line, or None if it has none."""
    try:
        return git("-C", repository, *arguments).removesuffix("\n") or None
    except CommandFailed:
        return None


def commit_of(source: GitRef, *, refresh: bool = False) -> str:
    """A branch is looked up in every run; a remote tag and a commit only once."""
    if re.fullmatch(r"[0-9a-f]{40}", source.ref):
        return source.ref
    if local := _local(source.url):
        # A clone has the branches that it never checked out only as those of its origin.
        if commit := _find(local, source.ref) or _find(local, f"origin/{source.ref}"):
            return commit
        if origin := _origin_if_shallow(local):
            return commit_of(GitRef(url=origin, ref=source.ref.removeprefix("origin/")))
        raise BuildError(f"{source.url} has no ref {source.ref!r}")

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
    log = [
        "-C",
        str(_holding(url, one, other)),
        "log",
        "--no-show-signature",
        "--format=%H %P%x00%s",
    ]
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


def date_of(url: str, commit: str) -> datetime:
    """When it was committed."""
    log = ("log", "--no-show-signature", "--max-count=1", "--format=%cI", commit)
    return datetime.fromisoformat(git("-C", _holding(url, commit), *log).strip())


def file_at(url: str, commit: str, path: str) -> str:
    """A file's text in a commit; empty if it has no such file."""
    with suppress(CommandFailed):
        return git("-C", _holding(url, commit), "cat-file", "blob", f"{commit}:{path}")
    return ""


def check_out(url: str, commit: str, to: Path) -> Path:
    """Gives the folder within `to` that `url` names, which may lie below the repository's top."""
    local = _local(url)
    origin = (local and ask(local, "remote", "get-url", "origin")) or url
    _check_out(_holding(url, commit), commit, to, origin)
    return to / ((local and ask(local, "rev-parse", "--show-prefix")) or "")


def _check_out(repository: Path, commit: str, to: Path, origin: str) -> None:
    borrow(repository, commit, to)
    git("-C", to, "remote", "add", "--", "origin", origin)  # submodules may be relative to it
    if _is_filtered(repository):
        git("-C", to, "config", "remote.origin.promisor", "true")
    git("-C", to, "reset", "--quiet", "--hard", failure=f"cannot check out {commit}")
    paths = ask(to, "config", "--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
    top = ask(repository, "rev-parse", "--show-toplevel")
    for key, _, path in (entry.partition("\n") for entry in (paths or "").split("\0")[:-1]):
        if not (wanted := ask(to, "rev-parse", "--verify", f"HEAD:{path}")):
            continue
        name = key.removeprefix("submodule.").removesuffix(".path")
        places = [_git_path(repository, f"modules/{name}"), *([Path(top, path)] if top else [])]
        if held := next((place for place in places if _find(place, wanted)), None):
            git("-C", to, "submodule", "--quiet", "init", "--", path)
            _check_out(held, wanted, to / path, ask(held, "remote", "get-url", "origin") or origin)
        else:
            local = ["-c", "protocol.file.allow=always"] if _local(origin) else []
            update = ["submodule", "update", "--init", "--recursive", "--", path]
            git(*local, "-C", to, *update, failure=f"cannot fetch the submodule {path}")


def borrow(repository: Path, commit: str, to: Path) -> None:
    """Make a repository at `commit`, with no files yet, that reads the other's objects and tags.

    `git clone --shared` would lose a shallow clone's commits that no branch holds.
    """
    git("-c", "init.defaultRefFormat=files", "init", "--quiet", "--template=", to)
    (to / ".git/objects/info/alternates").write_bytes(bytes(_git_path(repository, "objects")))
    with suppress(FileNotFoundError):
        shutil.copyfile(_git_path(repository, "shallow"), to / ".git/shallow")
    tags = git("-C", repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (to / ".git/packed-refs").write_text(tags, "utf-8", "surrogateescape")
    git("-C", to, "update-ref", "--no-deref", "HEAD", commit)


def stop_borrowing(folder: Path) -> None:
    """Give the repositories below `folder` their own objects, so that it can be moved."""
    for alternates in list(folder.glob("**/.git/objects/info/alternates")):
        git("-C", alternates.parents[3], "repack", "-a", "-d")
        alternates.unlink()


def _holding(url: str, *commits: str) -> Path:
    """A repository on this machine that has these commits of `url`."""

    def lacking(repository: Path) -> list[str]:
        return [commit for commit in commits if not _find(repository, commit)]

    if local := _local(url):
        if not lacking(local):
            return local
        if origin := _origin_if_shallow(local):
            return _holding(origin, *commits)
        raise BuildError(f"{url} has no commit {lacking(local)[0]}")
    mirror = _mirror(url, update=False)
    if lacking(mirror):
        for commit in lacking(_mirror(url, update=True)):
            failure = f"{url} has no commit {commit}"
            git("-C", mirror, "fetch", "--quiet", "origin", commit, failure=failure)
    return mirror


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


def _local(url: str) -> Path | None:
    if url.startswith("file:"):
        return Path(unquote(urlsplit(url).path, errors="surrogateescape"))
    return Path(url) if url.startswith("/") else None


def _origin_if_shallow(repository: Path) -> str | None:
    """Where a shallow clone has the rest of its history."""
    shallow = ask(repository, "rev-parse", "--is-shallow-repository") == "true"
    return ask(repository, "remote", "get-url", "origin") if shallow else None


def _is_filtered(repository: Path) -> bool:
    """Whether it was cloned without some files' contents, which git fetches when it needs them."""
    return ask(repository, "config", "remote.origin.promisor") == "true"


def _git_path(repository: Path, name: str) -> Path:
    return repository / git("-C", repository, "rev-parse", "--git-path", name).removesuffix("\n")


def _find(repository: Path, ref: str) -> str | None:
    return ask(repository, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
