"""Cells packed into a folder, to be carried to a host with no network."""

import gzip
import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from leakmatrix import console, secret
from leakmatrix.environments import conda, store, tarballs
from leakmatrix.environments.downloads import download
from leakmatrix.environments.environment import Environment, Installed
from leakmatrix.environments.layers import Layers
from leakmatrix.environments.plan import BuildPlan, FileSet, Pins
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.wheels import PackageSource
from leakmatrix.errors import BuildError, Unavailable, UsageError
from leakmatrix.matrix.cells import Driver, GitRef, LocalPath
from leakmatrix.matrix.values import project_of
from leakmatrix.stored import Format, write_whole
from leakmatrix.text import short_commit

T = TypeVar("T")

_INDEX = "bundle.json"


@dataclass(frozen=True, kw_only=True)
class _Folder:
    pins: Pins
    trees: tuple[str, ...]
    notes: tuple[str, ...]
    installed: tuple[Installed, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Image:
    archive: str
    environment: Environment


@dataclass(frozen=True, kw_only=True)
class _Index:
    folders: dict[str, _Folder]
    images: dict[str, _Image]


_FORMAT = Format("bundle", _Index)


class Bundle:
    def __init__(self, path: Path, *, new: bool = False) -> None:
        self._path = path.absolute()
        try:
            empty = new and not (path / _INDEX).exists()
            self._index = _Index(folders={}, images={}) if empty else _FORMAT.load(path / _INDEX)
        except UsageError as error:
            raise UsageError(f"{error}; `leakmatrix build --export` makes a bundle") from error

    @classmethod
    def in_use(cls) -> "Bundle | None":
        path = os.environ.get("LEAKMATRIX_BUNDLE")
        return cls(Path(path)) if path else None

    def add_plan(self, plan: BuildPlan) -> None:
        """Pack what a folder is made from: unlike the folder, that can be unpacked anywhere."""
        for package in plan.pins.conda:
            if not (path := self._path / "conda" / package.file).exists():
                write_whole(path, download(f"{conda.mirror()}/{package.file}", package.sha256))
        for file_set in plan.file_sets:
            with store.scratch() as scratch:
                with tarfile.open(scratch / "files", "w:xz", preset=1) as tar:
                    tar.add(file_set.folder(), ".", filter=_packable)
                write_whole(self._archive(file_set.key), (scratch / "files").read_bytes())
        self._index.folders[_keys(plan.recipe)[plan.ships_matrix_files]] = _Folder(
            pins=plan.pins,
            trees=tuple(file_set.key for file_set in plan.file_sets),
            notes=_dated(*plan.notes),
            installed=plan.installed,
        )
        _FORMAT.save(self._index, self._path / _INDEX, indent=1)

    def add_images(
        self, layers: Layers, images: list[tuple[BuildPlan, Driver | None, Environment]]
    ) -> None:
        """Pack them into one archive, which holds each shared layer once."""
        tags = sorted({environment.location for *_, environment in images})
        archive = self._path / f"images-{store.digest(tags)}.tar.gz"
        self._path.mkdir(parents=True, exist_ok=True)
        url = f"{layers.api.base_url}/images/get"  # docker's own method takes only one name
        with layers.api.get(url, params={"names": tags}, stream=True) as response:
            response.raise_for_status()
            with gzip.open(archive.with_suffix(".partial"), "wb", compresslevel=1) as file:
                file.writelines(response.iter_content(tarballs.CHUNK))
        archive.with_suffix(".partial").replace(archive)
        for plan, driver, environment in images:
            dated = replace(environment, origin=", ".join(_dated(environment.origin)))
            key = _image_keys(plan.recipe, driver)[plan.ships_matrix_files]
            self._index.images[key] = _Image(archive=archive.name, environment=dated)
        _FORMAT.save(self._index, self._path / _INDEX, indent=1)

    def plan(self, recipe: Recipe) -> BuildPlan:
        entry = self._find(self._index.folders, _keys(recipe), "local")
        if other := conda.other_platform(entry.pins.conda):
            raise Unavailable(f"the bundle is for {other}: export it on this host's architecture")
        _tell_what_is_held(recipe, entry.installed)
        return BuildPlan(
            recipe=recipe,
            pins=replace(entry.pins, pip=tuple(str(secret.in_url(pin)) for pin in entry.pins.pip)),
            file_sets=tuple(FileSet(key=k, folder=partial(self._unpack, k)) for k in entry.trees),
            installed=entry.installed,
            notes=entry.notes,
            channel=(self._path / "conda").as_uri(),
        )

    def image(self, layers: Layers, recipe: Recipe, driver: Driver | None) -> Environment:
        entry = self._find(self._index.images, _image_keys(recipe, driver), "docker")
        with store.exclusively(entry.archive):
            if not layers.inspect(entry.environment.location):
                # Unpacked here, because Podman 4.3 misreads some gzip files.
                with gzip.open(self._path / entry.archive) as file:
                    layers.load(iter(partial(file.read, tarballs.CHUNK), b""))
        _tell_what_is_held(recipe, entry.environment.installed)
        return entry.environment

    def _find(self, entries: Mapping[str, T], keys: list[str], runner: str) -> T:
        if not (key := next((key for key in keys if key in entries), None)):
            raise Unavailable(
                f"the bundle does not hold this cell, as it is now, for the {runner} runner: "
                f"export it with `leakmatrix build --runner {runner} --export DIR`"
            )
        return entries[key]

    def _archive(self, key: str) -> Path:
        return self._path / "python" / f"{key}.tar.xz"

    def _unpack(self, key: str) -> Path:
        def fill(to: Path) -> None:
            try:
                with tarfile.open(self._archive(key)) as tar:
                    tar.extractall(to, filter="data")
            except (tarfile.TarError, EOFError) as error:
                raise BuildError(f"the bundle's {self._archive(key).name} is damaged") from error

        return store.folder("trees", key, fill)


@cache
def _tell_what_is_held(recipe: Recipe, installed: tuple[Installed, ...]) -> None:
    latest = recipe.latest(conda=True) | recipe.latest(conda=False)
    refs = {each.name for each in recipe.sources if isinstance(each.source, GitRef)}
    for each in installed:
        if project_of(each.name) in latest or (each.name in refs and each.branch):
            console.warn(
                f"the bundle holds {each.branch or 'latest'} of {each.name} at "
                f"{each.version or short_commit(each.commit or '')}, and a newer one may be out"
            )


def _keys(recipe: Recipe) -> list[str]:
    """They cover the script and local files, so that an edit is never measured as it was before.

    The first leaves out the matrix's own files in a working tree, and the second does not.
    """
    local = [each for each in recipe.sources if isinstance(each.source, LocalPath)]
    sources = [PackageSource.of(package, recipe.matrix_files) for package in local]
    states = ([each.state for each in sources], [each.whole_state for each in sources])
    return [store.digest(key, recipe.script, state) for key in recipe.keys for state in states]


def _image_keys(recipe: Recipe, driver: Driver | None) -> list[str]:
    return [store.digest(key, driver and driver.spelling) for key in _keys(recipe)]


def _dated(*notes: str) -> tuple[str, ...]:
    return (*notes, f"exported on {date.today()}")


def _packable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if member.name.endswith(store.WHOLE):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
