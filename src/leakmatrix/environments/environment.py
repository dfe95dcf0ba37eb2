"""A built cell, as a runner needs to know it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Installed:
    """What a package that the matrix names turned out to be."""

    name: str
    version: str | None = None
    commit: str | None = None  # of a git ref, or the one that a working tree stands on
    branch: str | None = None  # or tag
    edited: bool = False  # the working tree differs from its commit


@dataclass(frozen=True, kw_only=True)
class Environment:
    location: str  # an image's tag, or a folder
    python: str  # the interpreter's path, as seen inside
    variables: Mapping[str, str]  # the whole environment to start from: PATH, the one ICD, ...
    digest: str  # changes whenever the contents do
    origin: str  # how it was made, in words, with no path or host of this machine
    installed: tuple[Installed, ...] = ()  # the library, then its dependencies
    folders: tuple[Path, ...] = ()  # of the host, which a container needs too
    home: str | None = None  # of its user, in an environment that was already there
    is_root: bool = True  # else a container may be unable to read what the host's user can
    overlays: bool = False  # it lacks the cell's sources, which are built on top of it
