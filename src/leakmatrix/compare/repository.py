"""The git repository around a matrix, and the commit that a ref means in it."""

import re
from pathlib import Path

from leakmatrix import console
from leakmatrix.environments.git import git
from leakmatrix.errors import BuildError, UsageError


def top_of(matrix: Path) -> Path:
    """The repository that holds the matrix, or else the current folder."""
    for folder in (matrix.absolute().parent, Path.cwd()):
        if top := _answer(folder, "rev-parse", "--show-toplevel"):
            return Path(top)
    raise UsageError(f"compare needs a git repository, and {matrix} is in none")


def commit_of(top: Path, ref: str) -> str:
    """What the clone lacks is fetched from `origin`, without moving any branch."""
    found = re.fullmatch(r"([^\s~^:+-][^\s~^:]*)((?:[~^]\d*)*)", ref)
    if commit := _find(top, ref) or _find(top, f"origin/{ref}"):
        return commit
    if not found or not _answer(top, "remote", "get-url", "origin"):
        raise UsageError(f"this repository has no branch, tag or commit {ref!r}")
    name, ancestry = found.groups()
    generations = 1 + sum(int(steps or 1) for steps in re.findall(r"[~^](\d*)", ancestry))
    shallow = _answer(top, "rev-parse", "--is-shallow-repository") == "true"
    depth = [f"--depth={generations}"] if shallow else []
    console.say(f"fetching {ref} from origin")
    try:
        wanted = _find(top, name) or name.removeprefix("origin/")
        git("-C", top, "fetch", "--no-tags", "--no-recurse-submodules", *depth, "origin", wanted)
    except BuildError as error:
        raise UsageError(f"{ref!r} is not in this clone, nor at origin: {error.log}") from error
    if commit := _find(top, f"FETCH_HEAD{ancestry}"):
        return commit
    raise UsageError(f"neither this clone nor origin has a commit {ref!r}")


def parents_of_head(top: Path) -> list[str]:
    """Read from the commit itself, since a shallow clone hides them from `HEAD^`."""
    header = git("-C", top, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    return re.findall(r"(?m)^parent (\w+)$", header)


def _find(top: Path, ref: str) -> str | None:
    return _answer(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def _answer(folder: Path, *arguments: str) -> str | None:
    try:
        return git("-C", folder, *arguments).removesuffix("\n")
    except BuildError:
        return None
