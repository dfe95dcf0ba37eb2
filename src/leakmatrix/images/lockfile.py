"""The lock file: every package of every cell, and the base image. It names no server."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.images import conda, documents
from leakmatrix.images.base import BasePin
from leakmatrix.images.plan import Pins
from leakmatrix.images.recipe import Recipe
from leakmatrix.matrix.loader import Matrix

_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class _Entry:
    cells: tuple[str, ...]  # for the reader only
    conda: tuple[str, ...]
    pip: tuple[str, ...]
    commits: Mapping[str, str]
    apt: tuple[str, ...]


class _File(documents.Document, frozen=True):
    base: BasePin
    recipes: dict[str, _Entry]
    conda: conda.Packages  # each once, however many cells have it


@dataclass(frozen=True, kw_only=True)
class Lock:
    base: BasePin
    pins: Mapping[str, Pins]  # by recipe


def path_for(matrix: Matrix) -> Path:
    return matrix.path.parent / "images" / f"{matrix.path.stem}.lock"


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
        )
        for key, pins in lock.pins.items()
    }
    packages = {package.file: package for pins in lock.pins.values() for package in pins.conda}
    listed = tuple(packages[file] for file in sorted(packages))
    documents.save(_File(base=lock.base, recipes=recipes, conda=listed), path_for(matrix))
    return path_for(matrix)


def load(matrix: Matrix) -> Lock | None:
    """The matrix's lock, if it has one. A lock that no longer covers the matrix is refused."""
    path = path_for(matrix)
    if not path.exists():
        return None
    advice = "run `leakmatrix lock`"
    file = documents.load(path, _File, advice)
    stale = [cell.axes.id for cell in matrix.cells if Recipe.of(cell).key not in file.recipes]
    if file.base.name != matrix.base_image:
        stale.insert(0, "the base image")
    if stale:
        more = f" and {len(stale) - _NAMED} more" if len(stale) > _NAMED else ""
        raise UsageError(f"{path} is stale for {', '.join(stale[:_NAMED])}{more}: {advice}")
    packages = {package.file: package for package in file.conda}
    try:
        pins = {
            key: Pins(
                conda=tuple(packages[name] for name in entry.conda),
                pip=entry.pip,
                commits=entry.commits,
                apt=entry.apt,
            )
            for key, entry in file.recipes.items()
        }
    except KeyError as error:
        raise UsageError(f"{path} does not describe the package {error}: {advice}") from error
    return Lock(base=file.base, pins=pins)
