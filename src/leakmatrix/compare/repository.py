"""The git repository around a matrix, and the commit that a ref means in it."""

import re
from pathlib import Path

from leakmatrix import console, git
from leakmatrix.environments import commits
from leakmatrix.errors import BuildError, LeakmatrixError, UsageError
from leakmatrix.git import Repository


def top_of(matrix: Path) -> Path:
    """The repository that holds the matrix, or else the current folder."""
    folder = next(filter(git.top_of, (matrix.parent.resolve(), Path.cwd())), None)
    if folder is None:
        raise UsageError(f"compare needs a git repository, and {matrix} is in none")
    try:
        return Path(Repository(folder).run("rev-parse", "--show-toplevel").removesuffix("\n"))
    except BuildError as error:
        reason = error.log.strip() or error
        raise UsageError(f"compare cannot use the git repository of {folder}: {reason}") from error


def commit_of(top: Path, ref: str) -> str:
    """What the clone lacks is fetched from `origin`, without moving any branch."""
    clone = Repository(top)
    found = re.fullmatch(r"([^\s~^:+-][^\s~^:]*)((?:[~^]\d*)*)", ref)
    if commit := clone.find(ref) or clone.find(f"origin/{ref}"):
        return commit
    if not found or not clone.origin():
        raise UsageError(f"this repository has no branch, tag or commit {ref!r}")
    name, ancestry = found.groups()
    generations = 1 + sum(int(steps or 1) for steps in re.findall(r"[~^](\d*)", ancestry))
    depth = [f"--depth={generations}"] if clone.is_shallow() else []
    console.say(f"fetching {ref} from origin")
    try:
        wanted = clone.find(name) or name.removeprefix("origin/")
        clone.run("fetch", "--no-tags", "--no-recurse-submodules", *depth, "origin", wanted)
    except BuildError as error:
        raise UsageError(f"{ref!r} is not in this clone, nor at origin: {error.log}") from error
    if commit := clone.find(f"FETCH_HEAD{ancestry}"):
        return commit
    raise UsageError(f"neither this clone nor origin has a commit {ref!r}")


def fetch_whole(top: Path, commit: str) -> None:
    """Fetch the commit's submodules and LFS objects now, while there are credentials."""
    try:
        commits.fetch_whole(top.as_uri(), commit)
    except BuildError as error:
        raise LeakmatrixError(f"cannot check out the base: {error}\n{error.log}") from error


def parents_of_head(top: Path) -> list[str]:
    """Read from the commit itself, since a shallow clone hides them from `HEAD^`."""
    header = Repository(top).run("cat-file", "commit", "HEAD").partition("\n\n")[0]
    return re.findall(r"(?m)^parent (\w+)$", header)
