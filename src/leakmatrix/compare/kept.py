"""The base's outcomes, kept in the cache so that a second push measures only the branch."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from leakmatrix import __version__, secret
from leakmatrix.environments.store import digest, entry
from leakmatrix.environments.wheels import PackageSource
from leakmatrix.errors import BuildError, UsageError
from leakmatrix.matrix.cells import Cell, LocalPath, Package, Release
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results import upgrades
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.stored import Fields, Format

FOLDER = "baselines"


@dataclass(frozen=True, kw_only=True)
class Kept:
    commit: str
    outcomes: tuple[Outcome, ...]


def _from_format_1(fields: Fields) -> Fields:
    return fields | {"outcomes": [upgrades.outcome(each) for each in fields["outcomes"]]}


KEPT = Format("baseline", Kept, (_from_format_1,))


def environment_key(cell: Cell, checkout: Path, ground: object, seen: Identity) -> str:
    """Names the base's environment without building it.

    `seen` is the branch's, whose dependencies, driver and device the base would get today.
    """
    own = {canonicalize_name(p.name) for p in cell.packages if isinstance(p.source, LocalPath)}
    others = {k: v for k, v in seen.packages.items() if canonicalize_name(k) not in own}
    asked = msgspec.json.encode(
        replace(cell, scenarios=(), tests={}, peak_limit=None),
        enc_hook=secret.reveal,
        order="sorted",
    )
    machine = (ground, os.cpu_count(), __version__, toolkit().name)
    sources = [_state(package, checkout) for package in cell.packages]
    settings = asked.replace(os.fsencode(checkout.parent), b"")  # `../build` lies beside it
    return digest(settings, replace(seen, packages=others), sources, machine)


def _state(package: Package, checkout: Path) -> str | None:
    """Of a source that neither a version nor the base's commit pins: a branch, another folder."""
    source = package.source
    if isinstance(source, Release) or (
        isinstance(source, LocalPath) and source.path.is_relative_to(checkout)
    ):
        return None
    try:
        return PackageSource.of(package).state
    except (BuildError, OSError):  # nothing kept will do, and the build will say why
        return os.urandom(8).hex()


def load(key: str) -> tuple[Outcome, ...] | None:
    try:
        return KEPT.load(_path(key)).outcomes
    except UsageError:  # absent, damaged or of a later format: it is measured again
        return None


def save(key: str, commit: str, outcomes: Iterable[Outcome]) -> None:
    bare = (replace(outcome, log="") for outcome in outcomes)
    KEPT.save(Kept(commit=commit, outcomes=tuple(bare)), _path(key))


def _path(key: str) -> Path:
    return entry(FOLDER, f"{key}.json")
