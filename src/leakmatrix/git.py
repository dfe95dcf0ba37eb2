"""The one way to run git."""

import os
from dataclasses import dataclass
from pathlib import Path

from leakmatrix import secret
from leakmatrix.errors import BuildError
from leakmatrix.programs import CommandFailed, call

Settings = tuple[tuple[secret.Text, secret.Text], ...]


def run(*arguments: str | Path, failure: str = "git failed", settings: Settings = ()) -> str:
    """`settings` may hold credentials, so they are in no file and on no command line."""
    inherited = [
        (os.environ.get(f"GIT_CONFIG_KEY_{n}", ""), os.environ.get(f"GIT_CONFIG_VALUE_{n}", ""))
        for n in range(int(os.environ.get("GIT_CONFIG_COUNT") or 0))
    ]
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    for number, (key, value) in enumerate([*settings, *inherited]):
        variables[f"GIT_CONFIG_KEY_{number}"] = secret.reveal(key)
        variables[f"GIT_CONFIG_VALUE_{number}"] = secret.reveal(value)
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return call(["git", *arguments], failure, variables=variables, may_prompt=True)  # ssh may


@dataclass(frozen=True)
class Repository:
    """The repository that a folder is in."""

    folder: Path
    settings: Settings = ()

    def run(self, *arguments: str | Path, failure: str = "git failed") -> str:
        where = ["-C", str(self.folder.absolute()), *_named(self.folder.resolve())]
        return run(*where, *arguments, failure=failure, settings=self.settings)

    def ask(self, *arguments: str) -> str:
        """git's answer, which is empty if it has none."""
        try:
            return self.run(*arguments).removesuffix("\n")
        except CommandFailed:
            return ""

    def find(self, ref: str) -> str:
        """The commit that a ref means, if any."""
        return self.ask("rev-parse", "--verify", "--end-of-options", ref + "^{commit}")

    def path(self, name: str) -> Path:
        """One of git's own files, such as `objects`."""
        return self.folder / self.run("rev-parse", "--git-path", name).removesuffix("\n")

    def config(self, pattern: str, *options: str) -> list[tuple[str, str]]:
        entries = self.ask("config", *options, "-z", "--get-regexp", pattern).split("\0")[:-1]
        return [
            (key, value if has else "true")
            for key, has, value in (entry.partition("\n") for entry in entries)
        ]

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def origin(self) -> secret.Text:
        return secret.in_url(self.ask("remote", "get-url", "origin"))


def _named(folder: Path) -> list[str]:
    """Options that name the repository, which git then trusts whoever owns it.

    In a CI container the checkout is another user's. Whoever points us at a folder runs its
    owner's code anyway. A stranger's repository above that folder is left for git to refuse.
    """
    if all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs")):
        return [f"--git-dir={folder}"]
    top = top_of(folder)
    if top and folder.exists() and (top / ".git").lstat().st_uid == folder.stat().st_uid:
        return [f"--git-dir={top}/.git", f"--work-tree={top}"]
    return []


def top_of(folder: Path) -> Path | None:
    """The top of the working tree that a folder is in."""
    return next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), None)


def project_name(folder: Path) -> str:
    """A folder's name in every checkout of its repository. Outside one it has none."""
    return folder.relative_to(top).as_posix() if (top := top_of(folder)) else ""


def describe(folder: Path) -> str | None:
    """The commit that a folder stands on, marked `-dirty` if a tracked file differs from it."""
    repository = Repository(folder)
    try:
        commit = repository.run("rev-parse", "--verify", "HEAD").strip()
        # `git describe --dirty` would write to the index.
        return commit + "-dirty" * bool(repository.run("status", "-z", "--untracked-files=no"))
    except BuildError:
        return None
