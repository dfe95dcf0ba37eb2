"""One entry of `libraries`, and the cells that it stands for."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from leakmatrix.matrix import values
from leakmatrix.matrix.cells import (
    CUDA_VENDOR,
    Cell,
    Driver,
    GitRef,
    LocalPath,
    Package,
    Release,
    Suite,
)
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.icds import Icd, parse_icd
from leakmatrix.matrix.ids import cell_id
from leakmatrix.matrix.keys import LibraryKeys
from leakmatrix.matrix.spelling import public
from leakmatrix.matrix.suites import read_suites, read_tests
from leakmatrix.matrix.versions import LATEST, as_version, parse_source
from leakmatrix.model.axes import AXES, BETWEEN_REQUIREMENTS, Axes
from leakmatrix.secret import Text

T = TypeVar("T")

MAX_CELLS = 100_000

# The values of one axis by their spelling, each with the fields that it changes in a cell.
AxisValues = Mapping[str, Mapping[str, Any]]


class Library:
    def __init__(
        self, name: Node, keys: LibraryKeys, icds: Mapping[str, Icd], drivers: Sequence[Driver]
    ) -> None:
        self.name, self._drivers = name, drivers
        self._common = _common(keys)
        listed = keys.icds or [replace(name, value="none")]
        named = ((node, node.read(lambda text: parse_icd(text, icds))) for node in listed)
        self._icds = distinct((node, icd.spelling, icd) for node, icd in named).values()
        pythons = [(node, node.read(values.python)) for node in keys.python]
        axes: dict[str, AxisValues] = {
            "version": _versions(name, keys, self._common.suites),
            "dependency": _dependencies(keys.against),
            "variant": distinct((n, n.text(), {"env": env}) for n, env in keys.variants.items()),
            "python": distinct((node, python, {"python": python}) for node, python in pythons),
        }
        self._axes = {axis: each for axis, each in axes.items() if each}

    def count(self) -> int:
        return len(self._platforms()) * math.prod(map(len, self._axes.values()))

    def cells(self) -> Iterator[Cell]:
        """An id holds the Python only where there are several."""
        common, platforms = self._common, self._platforms()
        in_id = [axis for axis in AXES if axis != "python" or common.proves_python]
        for spellings in itertools.product(*self._axes.values()):
            chosen = dict(zip(self._axes, spellings, strict=True))
            changes = [self._axes[axis][spelling] for axis, spelling in chosen.items()]
            packages = [package for each in changes for package in each.get("packages", ())]
            fields = {name: value for each in changes for name, value in each.items()}
            fields["packages"] = (*packages, *common.packages)
            fields["env"] = {**common.env, **fields.get("env", {})}
            for icd, driver in platforms:
                spelled = {"library": self.name.text(), "icd": icd.spelling, **chosen}
                spelled |= {"driver": driver.spelling} if driver else {}
                axes = Axes(id=cell_id(*map(spelled.get, in_id)), **spelled)
                yield replace(common, **fields, axes=axes, icd=icd, driver=driver)

    def _platforms(self) -> list[tuple[Icd, Driver | None]]:
        """Drivers multiply only the cells that need an NVIDIA card."""
        platforms: list[tuple[Icd, Driver | None]] = []
        for icd in self._icds:
            if self._drivers and replace(self._common, icd=icd).vendor == CUDA_VENDOR:
                usable = (d for d in self._drivers if not (d.host and icd.host_driver_only))
                platforms += [(icd, driver) for driver in usable]
            else:
                platforms.append((icd, None))
        return platforms


def distinct(entries: Iterable[tuple[Node, str, T]]) -> dict[str, T]:
    """Values by their spelling. Filters and some file systems are blind to letter case."""
    found: dict[str, T] = {}
    seen = set()
    for node, spelling, value in entries:
        if spelling.casefold() in seen:
            raise node.error(f"{spelling!r} is repeated")
        seen.add(spelling.casefold())
        found[spelling] = value
    return found


def _common(keys: LibraryKeys) -> Cell:
    """What all cells of a library share."""

    def unique(items: Iterable[T]) -> tuple[T, ...]:
        return tuple(dict.fromkeys(items))

    if keys.script and not keys.script.is_file():
        raise keys.nodes["script"].error(f"{keys.script} is not a file")
    requirements = unique(map(_requirement, keys.with_))
    return Cell(
        axes=Axes(id=""),
        icd=parse_icd("none"),
        gpu=keys.gpu,
        proves_python=len(keys.python) > 1,
        base_image=keys.base_image,
        index=unique(keys.index),
        build_with=unique(keys.build_with),
        packages=tuple(each for each in requirements if isinstance(each, Package)),
        pip=tuple(each for each in requirements if not isinstance(each, Package)),
        conda=unique(keys.conda_with),
        apt=unique(keys.apt),
        script=keys.script,
        env=keys.env,
        scenarios=unique(keys.scenarios),
        tests=read_tests(keys.tests),
        suites=read_suites(keys.suites),
        timeout=keys.timeout,
        memory=keys.memory,
        must_see=keys.must_see,
        peak_limit=keys.peak_limit,
    )


def _requirement(node: Node) -> Text | Package:
    """`NAME @ SOURCE` is ours to build. Any other is the installer's."""
    found = re.fullmatch(r"([\w.-]+(?:\[.*?\])?)\s*@\s*(?!\s|https?://)(.+)", node.text())
    if not found:
        return node.read(values.requirement)
    name, extras = _without_extras(found[1], node.folder)
    with node.blamed():
        source = parse_source(found[2], node.folder)
        return Package(name=values.package_name(name), source=source, extras=extras)


def _versions(name: Node, keys: LibraryKeys, suites: Sequence[Suite]) -> AxisValues:
    if "versions" in keys.given and not keys.versions:
        raise keys.nodes["versions"].error("this list of versions is empty")
    if _installs_nothing(keys):
        if keys.conda:
            raise keys.conda.error("`package: none` installs nothing; use `conda-with`")
        sources = ((node, _tree(node) if suites else None) for node in keys.versions)
        return distinct((n, public(n.text()), _built_from(tree, suites)) for n, tree in sources)
    if keys.conda and keys.conda.text().lower() in ("true", "false", "yes", "no"):
        raise keys.conda.error("`conda` takes the package's name on conda-forge")
    versions = keys.versions or [replace(name, value=LATEST)]
    packages = distinct(_package(node, keys.package or name, keys.conda) for node in versions)
    return {
        version: {"packages": (package,) * _is_python(package, suites)}
        | _built_from(package.source, suites)
        for version, package in packages.items()
    }


def _installs_nothing(keys: LibraryKeys) -> bool:
    """A library with suites alone is no Python package, unless it says so or lists a release."""
    if keys.package:
        return keys.package.text().lower() == "none"
    releases = any(as_version(node.text()) for node in keys.versions)
    return not (keys.conda or keys.scenarios or keys.tests or releases)


def _is_python(package: Package, suites: Sequence[Suite]) -> bool:
    source = package.source
    if not (suites and isinstance(source, LocalPath) and source.path.is_dir()):
        return True
    return any((source.path / name).exists() for name in ("pyproject.toml", "setup.py"))


def _tree(version: Node) -> Release | GitRef | LocalPath | None:
    """Where nothing is installed, a version may be a mere label."""
    text = version.text()
    if text.startswith("git+") or "/" in text or (version.folder / text).is_dir():
        return version.read(lambda text: parse_source(text, version.folder))
    return None


def _built_from(source: object, suites: Sequence[Suite]) -> dict[str, Any]:
    """Suites come from the version's own tree, and for a release from the matrix's folder."""
    if isinstance(source, GitRef):
        return {"suites": tuple(replace(suite, source=source) for suite in suites)}
    if isinstance(source, LocalPath) and (tree := source.path).is_dir():
        return {"suites": tuple(suite.moved(lambda _: tree) for suite in suites)}
    return {}


def _dependencies(against: Mapping[Node, Sequence[Node]]) -> AxisValues:
    """Each combination of the dependencies' versions."""
    choices, count = [], 1
    for key, versions in against.items():
        if not versions:
            raise key.error("this list of versions is empty")
        if (count := count * len(versions)) > MAX_CELLS:
            raise key.error(f"this makes more cells than the limit of {MAX_CELLS:,}")
        name = replace(key, value=key.text().removeprefix("conda:"))
        conda = name if name.text() != key.text() else None
        packages = distinct(_package(node, name, conda) for node in versions)
        choices.append(
            (key, name.text(), [(f"{name.text()}=={v}", p) for v, p in packages.items()])
        )
    return {
        BETWEEN_REQUIREMENTS.join(chosen): {"packages": tuple(chosen.values())}
        for chosen in map(dict, itertools.product(*distinct(choices).values()))
        if chosen
    }


def _package(version: Node, name: Node, conda: Node | None) -> tuple[Node, str, Package]:
    """A version's node, its spelling on the axis, and the package at that version."""
    text, extras = _without_extras(version.text(), version.folder)
    with version.blamed():
        source = parse_source(text, version.folder, conda=conda is not None)
    if conda and isinstance(source, Release):
        if extras:
            raise version.error("a conda-forge package has no extras; use `conda-with`")
        name = conda
    package = Package(name=name.read(values.package_name), source=source, extras=extras)
    return version, LATEST if version.text().lower() == LATEST else public(version.text()), package


def _without_extras(text: str, base: Path) -> tuple[str, tuple[str, ...]]:
    """`.[test]` is this tree with the extra `test`, unless a folder has that very name."""
    found = re.fullmatch(r"(.+)\[([\w., -]+)\]", text, re.ASCII)
    if not found or os.path.exists(base / text):
        return text, ()
    return found[1], tuple(found[2].replace(",", " ").split())
