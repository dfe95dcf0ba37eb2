"""The lock file: every package of every cell, and the base images. It holds no secret."""

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leakmatrix import console, secret, text
from leakmatrix.environments import conda
from leakmatrix.environments.base import BasePin
from leakmatrix.environments.plan import Pins
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import UsageError
from leakmatrix.matrix.loader import Matrix
from leakmatrix.stored import Format

_ADVICE = "run `leakmatrix lock`"


@dataclass(frozen=True, kw_only=True)
class _Entry:
    cells: tuple[str, ...]  # for the reader only
    conda: tuple[str, ...]
    pip: tuple[str, ...]
    commits: Mapping[str, str]
    apt: tuple[str, ...]
    icd_apt: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _File:
    base: BasePin
    library_bases: tuple[BasePin, ...] = ()
    recipes: dict[str, _Entry]
    conda: conda.Packages  # each once, however many cells have it


_FORMAT = Format("lock", _File)


@dataclass(frozen=True, kw_only=True)
class Lock:
    bases: Mapping[str | None, BasePin]  # by name
    pins: Mapping[str, Pins]  # by recipe


def path_for(matrix: Matrix) -> Path:
    """`NAME.lock` is for the architecture that locked first, and each other has its own file."""
    first = matrix.path.parent / "images" / f"{matrix.path.stem}.lock"
    own = first.with_suffix(f".{platform.machine()}.lock")
    with suppress(UsageError):  # a file that cannot be read is for `lock` to replace
        if own.exists() or conda.other_platform(_FORMAT.load(first).conda):
            return own
    return first


def check_replaceable(matrix: Matrix) -> None:
    """Ours may be damaged, as by a merge, and is still known by its first fields."""
    path = path_for(matrix)
    content = text.decode(path.read_bytes()).strip() if path.exists() else ""
    if content and not re.search(r'"format":\s*\d+,[^{]*"base":', content):
        raise UsageError(f"leakmatrix would replace {path}, which it did not write: move that away")


def save(lock: Lock, matrix: Matrix) -> Path:
    cells: dict[str, list[str]] = {}
    for cell in matrix.cells:
        cells.setdefault(Recipe.of(cell).key, []).append(cell.axes.id)
    recipes = {
        key: _Entry(
            cells=tuple(cells[key]),
            conda=tuple(package.file for package in pins.conda),
            pip=pins.pip,
            commits=pins.commits,
            apt=pins.apt,
            icd_apt=pins.icd_apt,
        )
        for key, pins in lock.pins.items()
    }
    packages = {package.file: package for pins in lock.pins.values() for package in pins.conda}
    file = _File(
        base=lock.bases.get(matrix.base_image, BasePin(name=matrix.base_image)),
        library_bases=tuple(pin for name, pin in lock.bases.items() if name != matrix.base_image),
        recipes=recipes,
        conda=tuple(packages[name] for name in sorted(packages)),
    )
    _FORMAT.save(file, path := path_for(matrix), indent=1)
    return path


def load(matrix: Matrix, *, needed: bool = False) -> Lock | None:
    """The matrix's lock, if it has one. A lock that no longer covers the matrix is refused."""
    path = path_for(matrix)
    if not path.exists():
        if path.stem != matrix.path.stem:
            console.warn(
                f"building unlocked: {matrix.path.stem}.lock is for another architecture than "
                f"{platform.machine()}. `leakmatrix lock` on this machine adds {path.name}"
            )
        elif needed:
            raise UsageError(f"--locked needs {path}, which does not exist: {_ADVICE}")
        return None
    try:
        file = _FORMAT.load(path)
    except UsageError as error:
        raise UsageError(f"{error}; or {_ADVICE}") from error
    recipes = {cell.axes.id: Recipe.of(cell) for cell in matrix.cells}
    entries = {
        each.key: file.recipes[key]
        for each in recipes.values()
        for key in reversed(each.keys)
        if key in file.recipes
    }
    stale = [name for name, recipe in recipes.items() if recipe.key not in entries]
    if file.base.name != matrix.base_image:
        stale.insert(0, "the base image")
    if stale:
        raise UsageError(f"{path} is stale for {text.listed(stale, 6)}: {_ADVICE}")
    packages = {package.file: package for package in file.conda}
    try:
        pins = {
            key: Pins(
                conda=tuple(packages[name] for name in entry.conda),
                pip=tuple(str(secret.in_url(pin)) for pin in entry.pip),
                commits=entry.commits,
                apt=entry.apt,
                icd_apt=entry.icd_apt,
            )
            for key, entry in entries.items()
        }
    except KeyError as error:
        raise UsageError(f"{path} does not describe the package {error}: {_ADVICE}") from error
    if any(pins[key].pip != entry.pip for key, entry in entries.items()):
        console.warn(f"{path} holds a password or a token: revoke that, and {_ADVICE}")
    return Lock(bases={pin.name: pin for pin in (file.base, *file.library_bases)}, pins=pins)
