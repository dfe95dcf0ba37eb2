"""Git refs: which commit one means, and a checkout of it. A local repository is only read."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from leakmatrix import console, git, secret
from leakmatrix.environments import store
from leakmatrix.errors import BuildError
from leakmatrix.git import Repository, Settings
from leakmatrix.matrix.cells import GitRef
from leakmatrix.programs import CommandFailed
from leakmatrix.secret import Text

_FOR_FETCHING = r"^(http|url|credential|lfs|filter\.lfs)\.|^core\.sshcommand$"


@dataclass(frozen=True)
class _Remote:
    """Where commits come from. Only the public part of its address is ever written down."""

    url: Text
    lent: Settings = ()  # by a clone of it

    @classmethod
    def of(cls, clone: Repository, otherwise: Self) -> Self:
        own = tuple(
            (secret.in_url(key), secret.Secret(value) if "header" in key else secret.in_url(value))
            for key, value in clone.config(_FOR_FETCHING, "--local", "--includes")
        )
        # git sends every header that it is given, and a server refuses two logins.
        lent = (pair for pair in otherwise.lent if pair[0] not in dict(own))
        return cls(clone.origin() or otherwise.url, (*lent, *own))

    @property
    def local(self) -> Repository | None:
        if (url := str(self.url)).startswith("file:"):
            return Repository(Path(unquote(urlsplit(url).path, errors="surrogateescape")))
        return Repository(Path(url)) if url.startswith("/") else None

    @property
    def settings(self) -> Settings:
        whole, public = secret.reveal(self.url), str(self.url)
        if whole == public:
            return self.lent
        # The login also serves the submodules on the same server.
        return (*self.lent, _instead(whole, public), _instead(_server(whole), _server(public)))

    def fetch(self, into: Path, *arguments: str, failure: str) -> None:
        """Ask for `git@HOST:` at this remote's own address first, as actions/checkout does."""
        if found := re.match(r"https?://([^/:]+)", str(self.url)):
            ssh = (f"git@{found[1]}:", f"ssh://git@{found[1]}/")
            over_http = (_instead(_server(secret.reveal(self.url)), each) for each in ssh)
            with suppress(CommandFailed):
                Repository(into, (*self.settings, *over_http)).run(*arguments)
                return
        Repository(into, self.settings).run(*arguments, failure=failure)


def _instead(address: str, of: str) -> tuple[Text, Text]:
    return secret.in_url(f"url.{address}.insteadOf"), of


def _server(url: str) -> str:
    return "/".join(url.split("/")[:3]) + "/"


def commit_of(source: GitRef) -> str:
    return look_up(source)[0]


def look_up(source: GitRef, *, refresh: bool = False) -> tuple[str, bool]:
    """The ref's commit, and whether it moves, as a branch does. Only that is asked in every run."""
    ref, remote = source.ref, _Remote(source.url)
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref, False
    if local := remote.local:
        # A clone has the branches that it never checked out only as those of its origin.
        if commit := local.find(ref) or local.find(f"origin/{ref}"):
            return commit, not (commit.startswith(ref) or local.find(f"refs/tags/{ref}"))
        if not (local.is_shallow() and local.origin()):
            raise BuildError(f"{source.url} has no ref {ref!r}")
        ref, remote = ref.removeprefix("origin/"), _Remote.of(local, remote)

    def recall(max_age: float | None) -> tuple[str, bool]:
        key, what = store.private_digest("git", remote.url, ref), f"{ref} of {remote.url}"
        return store.remember(
            key, tuple[str, bool], lambda: _ask(remote, ref), what=what, max_age=max_age
        )

    commit, moves = recall(None)
    return recall(store.age_of_run()) if moves or refresh else (commit, moves)


def _ask(remote: _Remote, ref: str) -> tuple[str, bool]:
    try:
        listing = git.run("ls-remote", "--", str(remote.url), settings=remote.settings)
    except BuildError as error:
        raise store.Unreachable(f"cannot reach {remote.url}", error.log or str(error)) from error
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for prefix in ("", "refs/", "refs/tags/", "refs/heads/"):
        if (name := prefix + ref) in commits:
            return commits.get(name + "^{}", commits[name]), not name.startswith("refs/tags/")
    if not (commit := _mirror(remote, update=True).find(ref)):
        raise BuildError(f"{remote.url} has no ref {ref!r}")
    return commit, not commit.startswith(ref)


def line_between(url: Text, one: str, other: str) -> list[tuple[str, str]]:
    """A chain of commits and their subjects, from the older of two to the newer; empty if none.

    At a merge it follows the first parent that descends from the older commit.
    """
    repository = _holding(_Remote(url), one, other)
    log = ("log", "--no-show-signature", "--format=%H %P%x00%s")
    for old, new in ((one, other), (other, one)):
        listing = repository.run(*log, "--ancestry-path", f"{old}..{new}")
        if listing or old == new:
            listing += repository.run(*log, "--max-count=1", old)
            rows = (row.partition("\0") for row in listing.rstrip("\n").split("\n"))
            commits = {ids.split()[0]: (ids.split()[1:], subject) for ids, _, subject in rows}
            line = [new]
            while line[-1] != old:
                line.append(next(parent for parent in commits[line[-1]][0] if parent in commits))
            return [(commit, commits[commit][1]) for commit in reversed(line)]
    return []


def date_of(url: Text, commit: str) -> datetime:
    """When it was committed."""
    log = ("log", "--no-show-signature", "--max-count=1", "--format=%cI", commit)
    return datetime.fromisoformat(_holding(_Remote(url), commit).run(*log).strip())


def file_at(url: Text, commit: str, path: str) -> str:
    """A file's text in a commit; empty if it has no such file."""
    return _holding(_Remote(url), commit).ask("cat-file", "blob", f"{commit}:{path}")


def check_out(url: Text, commit: str, to: Path) -> Path:
    """Gives the folder within `to` that `url` names, which may lie below the repository's top."""
    remote = _Remote(url)
    local, fetched = remote.local, Repository(store.entry("git", store.digest("whole", url)))
    is_fetched = (fetched.folder / store.WHOLE).exists() and fetched.find("HEAD") == commit
    clone = fetched if is_fetched else _holding(remote, commit)
    _check_out(clone, commit, to, _Remote.of(local, remote) if local else remote)
    return to / (local.ask("rev-parse", "--show-prefix") if local else "")


def fetch_whole(url: Text, commit: str) -> None:
    """Keep a checkout, so that the next of this commit needs no network and no credentials."""
    store.remove(store.entry("git", key := store.digest("whole", url)))
    store.folder("git", key, lambda to: check_out(url, commit, to))


def _check_out(clone: Repository, commit: str, to: Path, origin: _Remote) -> None:
    """What the clone has is taken from it, LFS objects too, and the rest with its credentials."""
    new, top = borrow(clone, commit, to), clone.ask("rev-parse", "--show-toplevel")
    new.run("remote", "add", "--", "origin", str(origin.url))  # submodules may be relative to it
    if clone.ask("config", "remote.origin.promisor") == "true":  # it lacks some files' contents
        new.run("config", "remote.origin.promisor", "true")
    if top and not any(clone.path("lfs").glob("objects/*/*/*")):  # it does without LFS files
        new.run("config", "lfs.fetchexclude", "*")
    origin.fetch(to, "reset", "--quiet", "--hard", failure=f"cannot check out {commit}")
    for key, path in new.config(r"^submodule\..*\.path$", "--file=.gitmodules"):
        if not (wanted := new.ask("rev-parse", "--verify", f"HEAD:{path}")):
            continue
        part = _submodule(clone, key.removeprefix("submodule.").removesuffix(".path"), top, path)
        lender = _Remote.of(part, origin) if part else origin
        if part and part.find(wanted):
            new.run("submodule", "--quiet", "init", "--", path)
            _check_out(part, wanted, to / path, lender)
            continue
        files = ["-c", "protocol.file.allow=always"] if origin.local else []
        update = [*files, "submodule", "update", "--init", "--recursive", "--", path]
        try:
            failure = f"cannot fetch the submodule {path}"
            replace(origin, lent=lender.lent).fetch(to, *update, failure=failure)
        except CommandFailed as error:
            if part or not (top and Path(top, path).is_dir()):
                raise
            console.warn(f"{error}, so it stays empty, as it is in the working tree")


def _submodule(clone: Repository, name: str, top: str, path: str) -> Repository | None:
    """The clone's own copy of a submodule, checked out or not."""
    if top and Path(top, path, ".git").exists():
        return Repository(Path(top, path))
    return Repository(kept) if (kept := clone.path(f"modules/{name}")).exists() else None


def borrow(clone: Repository, commit: str, to: Path) -> Repository:
    """Make a repository at `commit`, with no files yet, that reads the clone's objects and tags.

    `git clone --shared` would lose a shallow clone's commits that no branch holds.
    """
    git.run("-c", "init.defaultRefFormat=files", "init", "--quiet", "--template=", to)
    (to / ".git/objects/info/alternates").write_bytes(bytes(clone.path("objects")))
    with suppress(FileNotFoundError):
        shutil.copyfile(clone.path("shallow"), to / ".git/shallow")
    tags = clone.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (to / ".git/packed-refs").write_text(tags, "utf-8", "surrogateescape")
    Repository(to).run("update-ref", "--no-deref", "HEAD", commit)
    return Repository(to)


def stop_borrowing(folder: Path) -> None:
    """Give the repositories below `folder` their own objects, so that it can be moved."""
    for alternates in list(folder.glob("**/.git/objects/info/alternates")):
        Repository(alternates.parents[3]).run("repack", "-a", "-d")
        alternates.unlink()


def _holding(remote: _Remote, *commits: str) -> Repository:
    """A repository on this machine that has these commits of the remote."""

    def lacking(repository: Repository) -> list[str]:
        return [commit for commit in commits if not repository.find(commit)]

    if local := remote.local:
        if not lacking(local):
            return local
        if local.is_shallow() and local.origin():
            return _holding(_Remote.of(local, remote), *commits)
        raise BuildError(f"{remote.url} has no commit {lacking(local)[0]}")
    mirror = _mirror(remote, update=False)
    if lacking(mirror):
        for commit in lacking(_mirror(remote, update=True)):
            failure = f"{remote.url} has no commit {commit}"
            mirror.run("fetch", "--quiet", "origin", commit, failure=failure)
    return mirror


def _mirror(remote: _Remote, *, update: bool) -> Repository:
    url = str(remote.url)
    key, failure = store.digest(url), f"cannot fetch {url}"

    def clone(to: Path) -> None:
        nonlocal update
        update = False
        arguments = ("clone", "--quiet", "--bare", "--no-hardlinks", "--", url, to)
        git.run(*arguments, failure=failure, settings=remote.settings)

    mirror = Repository(store.folder("git", key, clone), remote.settings)
    if update:
        with store.exclusively(f"git-{key}"):
            refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            mirror.run("fetch", "--quiet", "--prune", "origin", *refs, failure=failure)
    return mirror
