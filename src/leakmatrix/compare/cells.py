"""Which cells are compared, and what each of them is in another checkout of the repository."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from leakmatrix import secret
from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Cell, LocalPath, Package
from leakmatrix.matrix.loader import Matrix
from leakmatrix.model.axes import AXES
from leakmatrix.starter.library import name_in

# The base is built as its own matrix says. What is measured, and how, is the branch's to say.
_BUILT_FROM = (
    *("packages", "pip", "conda", "apt", "script", "env", "python", "icd"),
    *("base_image", "index", "exclude_newer", "build_with"),
)


def own_packages(cell: Cell, top: Path) -> list[Package]:
    """What the cell builds from the working tree."""
    return [
        package
        for package in cell.packages
        if isinstance(package.source, LocalPath) and package.source.path.is_relative_to(top)
    ]


def builds_tree(cell: Cell, top: Path) -> bool:
    suites = (suite for suite in cell.suites if not (suite.source or cell.packages))
    return bool(own_packages(cell, top)) or any(suites)


def compared(matrix: Matrix, top: Path) -> tuple[Cell, ...]:
    """Of each library the cells that install the working tree, or all if none does."""
    building = {cell.axes.library for cell in matrix.cells if builds_tree(cell, top)}
    refuse_own_copy(matrix, top, (each.name for cell in matrix.cells for each in cell.packages))
    return tuple(
        cell for cell in matrix.cells if cell.axes.library not in building or builds_tree(cell, top)
    )


def refuse_prebuilt(cells: Iterable[Cell], top: Path) -> None:
    for suite in (suite for cell in cells for suite in cell.suites if not suite.source):
        is_source = suite.kind == "go" and suite.path.is_relative_to(top)
        if not (suite.folder.is_relative_to(top) and (suite.build or is_source)):
            raise UsageError(
                f"both sides would run the same {suite.spelling}, so no change could show: give"
                " the suite a `build` that makes it from this repository"
            )


def refuse_own_copy(matrix: Matrix, top: Path, installed: Iterable[str]) -> None:
    """Both sides would measure that one copy of the repository's package, and so pass."""
    if any(own_packages(cell, top) for cell in matrix.cells):
        return
    ours = {canonicalize_name(name) for name in map(name_in, (top, matrix.path.parent)) if name}
    for name in ours.intersection(map(canonicalize_name, installed)):
        raise UsageError(
            f"this repository holds {name}, but no cell installs the working tree, so no"
            f" change to it could show: add its folder, such as `.`, to `versions` in"
            f" {matrix.path.name}"
        )


def as_built_before(cell: Cell, now: Sequence[Cell], before: Sequence[Cell]) -> Cell:
    """The cell, built as the base's matrix has it, or as the one there that it has replaced."""
    ids = {each.axes.id for each in now}
    twin = next((each for each in before if each.axes.id == cell.axes.id), None)
    replaced = (
        each
        for each in reversed(before)
        if each.axes.id not in ids and _but_for_versions(each) == _but_for_versions(cell)
    )
    if twin := twin or next(replaced, None):
        builds = {(suite.kind, suite.spelling): suite.build for suite in twin.suites}
        suites = (
            replace(s, build=builds.get((s.kind, s.spelling)) or s.build) for s in cell.suites
        )
        built_from = {name: getattr(twin, name) for name in _BUILT_FROM}
        return replace(cell, suites=tuple(suites), **built_from)
    return cell


def _but_for_versions(cell: Cell) -> tuple[object, ...]:
    return tuple(
        value.partition("@")[0] if value and AXES[axis].form == "pinned" else value
        for axis, value in cell.axes.values().items()
        if AXES[axis].form not in ("release", "requirements")
    )


@dataclass(frozen=True)
class Checkout:
    """Another state of the repository at `top`, laid out in `folder`."""

    top: Path
    folder: Path

    def path(self, path: Path) -> Path:
        if path.is_relative_to(self.top) and not path.is_relative_to(self.folder):
            return self.folder / path.relative_to(self.top)
        return path

    def environment_of(self, cell: Cell) -> Cell:
        """The cell, built from here. No path may lead back, or the base would be the branch."""

        def package(each: Package) -> Package:
            if not isinstance(each.source, LocalPath):
                return each
            return replace(each, source=replace(each.source, path=self.path(each.source.path)))

        def value(name: str, text: secret.Text) -> secret.Text:
            path = rf"{re.escape(str(self.top))}(?![^/:])[^:]*"
            moved = re.sub(path, lambda found: str(self.path(Path(found[0]))), secret.reveal(text))
            return secret.in_variable(name, moved) if isinstance(text, secret.Secret) else moved

        return replace(
            cell,
            packages=tuple(map(package, cell.packages)),
            suites=tuple(suite.moved(self.path) for suite in cell.suites),
            script=cell.script and self.path(cell.script),
            env={name: value(name, text) for name, text in cell.env.items()},
        )

    def scenarios_of(self, cell: Cell) -> Cell:
        """The cell, with those of its scenarios and tests that are here."""
        tests = {self.path(file): names for file, names in cell.tests.items()}
        return replace(
            cell,
            scenarios=tuple(_existing(map(self.path, cell.scenarios))),
            tests={file: tests[file] for file in _existing(tests)},
        )


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(filter(os.path.exists, paths))
