"""A recipe with every version decided: all that is needed to make an image or a folder."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from leakmatrix import console, text
from leakmatrix.environments import commits, conda, pypi, store
from leakmatrix.environments.environment import Installed
from leakmatrix.environments.installer import Installer
from leakmatrix.environments.layout import REVISION
from leakmatrix.environments.recipe import Recipe, project_of
from leakmatrix.environments.wheels import Source, WheelBuilder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef, LocalPath

LATEST_SECONDS = 3600  # for how long an ICD with no version stays at the one that was found


@dataclass(frozen=True, kw_only=True)
class Pins:
    conda: conda.Packages
    pip: tuple[str, ...] = ()
    commits: Mapping[str, str] = field(default_factory=dict)  # by package
    apt: tuple[str, ...] = ()  # "name=version"; only a lock has them
    icd_apt: tuple[str, ...] = ()

    @property
    def versions(self) -> dict[str, str]:
        found = {project_of(package.name): package.version for package in self.conda}
        return found | {project_of(pin): pin.partition("==")[2] for pin in self.pip if "==" in pin}

    def exact(self, projects: set[str]) -> list[str]:
        return sorted(f"{name}=={at}" for name, at in self.versions.items() if name in projects)


@dataclass(frozen=True, kw_only=True)
class FileSet:
    """Installed Python packages to add to the prefix, made only if someone needs them."""

    key: str
    folder: Callable[[], Path]


@dataclass(frozen=True, kw_only=True)
class Plan:
    recipe: Recipe
    pins: Pins
    file_sets: tuple[FileSet, ...]  # the dependencies, then the library
    installed: tuple[Installed, ...] = ()
    ships_matrix_files: bool = False  # a wheel holds a scenario or the like, which then counts
    notes: tuple[str, ...] = ()  # for the result, on how this was made
    channel: str = conda.CHANNEL

    @property
    def key(self) -> str:
        files = [each.key for each in self.file_sets]
        recipe = self.recipe
        return store.digest(recipe.icd_key, self.pins.conda, files, recipe.script, REVISION)


def resolve(
    recipe: Recipe,
    locked: Pins | None = None,
    *,
    refresh: bool = False,
    builder: WheelBuilder | None = None,
    hold: bool = False,
) -> Plan:
    """Decide what `locked` leaves open. `latest` and branches move past it, unless we `hold`."""
    notes, has_moved = ["locked"] if locked else [], False
    try:
        has_moved = bool(locked and not hold and _has_moved(recipe, locked, builder))
    except store.Unreachable as error:
        hold = True
        console.warn(f"{error}. So `latest` and branches are as locked, and newer ones may be out")
    if locked and hold and (held := moving(recipe, locked)):
        notes.append(f"held at {held}")
    if locked and not has_moved:
        pins, found = _as_locked(recipe, locked, builder)
    else:
        pins, found = _decide(recipe, locked, refresh, builder)
        notes = [f"past its lock, at {moving(recipe, pins)}"] if locked else []
    if any(project_of(pin) == "pocl-binary-distribution" for pin in pins.pip):
        raise BuildError(
            "pocl-binary-distribution (pyopencl[pocl]) would add a second ICD to the cell:"
            " drop it, and name an ICD under `icds`"
        )
    installer, versions = Installer(recipe, pins.conda), pins.versions
    built = {source.package: source.installed(installer) for source in found}
    return Plan(
        recipe=recipe,
        pins=pins,
        file_sets=_file_sets(installer, pins, found),
        installed=tuple(
            built.get(p) or Installed(name=p.name, version=versions.get(project_of(p.name)))
            for p in recipe.packages
        ),
        ships_matrix_files=any(source.ships_matrix_files for source in found),
        notes=(*(source.describe() for source in found), *notes),
    )


def moving(recipe: Recipe, pins: Pins) -> str:
    """What `latest` and the git refs are in these pins, in words."""
    latest = sorted(recipe.latest(conda=True) | recipe.latest(conda=False))
    refs = {p.name: p.source.ref for p in recipe.sources if isinstance(p.source, GitRef)}
    words = [f"{name} {pins.versions.get(name, '')}".strip() for name in latest]
    words += [
        f"{name} {refs[name]} at {text.short_commit(commit)}"
        for name, commit in pins.commits.items()
        if not commit.startswith(refs[name])
    ]
    return text.listed(words)


def _has_moved(recipe: Recipe, locked: Pins, builder: WheelBuilder | None) -> bool:
    """Whether `latest` or a branch is no longer what the lock says."""
    newest = (_conda(recipe, locked, refresh=False), _commits(recipe, locked, refresh=False))
    if newest != (locked.conda, locked.commits):
        return True
    if not (latest := recipe.latest(conda=False)):
        return False
    installer = Installer(recipe, locked.conda)
    sources = _sources(installer, locked.commits, builder)
    pip, _ = pypi.resolve(installer, sources, max_age=store.age_of_run())
    return replace(locked, pip=pip).exact(latest) != locked.exact(latest)


def _decide(
    recipe: Recipe, locked: Pins | None, refresh: bool, builder: WheelBuilder | None
) -> tuple[Pins, list[Source]]:
    installer = Installer(recipe, _conda(recipe, locked, refresh=refresh))
    heads, latest = _commits(recipe, locked, refresh=refresh), recipe.latest(conda=False)
    sources = _sources(installer, heads, builder)
    max_age = store.age_of_run() if latest or refresh else None
    pip, displaced = pypi.resolve(installer, sources, max_age=max_age)
    if (
        locked
    ):  # if the rest can stay as locked, what changes in the cell is the new release's doing
        held = [pin for pin in locked.pip if project_of(pin) not in latest]
        held += Pins(conda=(), pip=pip).exact(latest)
        with suppress(BuildError):
            pip, displaced = pypi.resolve(installer, sources, constraints=held)
    packages = tuple(each for each in installer.all_packages if each.name not in displaced)
    return replace(locked or Pins(conda=()), conda=packages, pip=pip, commits=heads), sources


def _conda(recipe: Recipe, locked: Pins | None, *, refresh: bool) -> conda.Packages:
    latest = recipe.latest(conda=True)
    if locked and not latest:
        return locked.conda
    specs = (*recipe.library_specs, *recipe.icd_specs, *recipe.driver_specs)
    usual = LATEST_SECONDS if recipe.icd_specs and recipe.icd.pin is None else None
    max_age = store.age_of_run() if latest or refresh else usual
    newest = conda.solve(specs, gpu=bool(recipe.vendor), max_age=max_age)
    is_as_locked = locked and Pins(conda=newest).exact(latest) == Pins(conda=locked.conda).exact(
        latest
    )
    return locked.conda if locked and is_as_locked else newest


def _commits(recipe: Recipe, locked: Pins | None, *, refresh: bool) -> dict[str, str]:
    found = {}
    for package in recipe.sources:
        if isinstance(package.source, GitRef):
            commit, moves = commits.look_up(package.source, refresh=refresh)
            found[package.name] = locked.commits[package.name] if locked and not moves else commit
    return found


def _sources(
    installer: Installer, heads: Mapping[str, str], builder: WheelBuilder | None
) -> list[Source]:
    files = installer.recipe.matrix_files
    found = (Source.of(p, files, commit=heads.get(p.name)) for p in installer.recipe.sources)
    return [replace(source, builder=builder).checked(installer) for source in found]


def _as_locked(
    recipe: Recipe, locked: Pins, builder: WheelBuilder | None
) -> tuple[Pins, list[Source]]:
    """Local files may change under a lock, for as long as its packages still serve them."""
    installer = Installer(recipe, locked.conda)
    sources = _sources(installer, locked.commits, builder)
    if any(isinstance(source.package.source, LocalPath) for source in sources):
        pip, _ = pypi.resolve(installer, sources, constraints=locked.pip)
        if lacking := sorted(set(pip) - set(locked.pip)):
            raise BuildError(
                f"the lock is stale: local files now need {', '.join(lacking)};"
                " run `leakmatrix lock`"
            )
    return locked, sources


def _file_sets(installer: Installer, pins: Pins, sources: list[Source]) -> tuple[FileSet, ...]:
    """Split the packages so that versions of a library share the files of their dependencies."""

    def file_set(pip: list[str], own: list[Source]) -> FileSet:
        key = store.digest(installer.key, pip, [source.key for source in own])
        return FileSet(key=key, folder=lambda: pypi.install(key, installer, pip, own, sources))

    library = [] if sources else [project_of(first) for first in installer.recipe.pip[:1]]
    groups = [
        ([pin for pin in pins.pip if project_of(pin) not in library], []),
        ([pin for pin in pins.pip if project_of(pin) in library], sources),
    ]
    return tuple(file_set(pip, own) for pip, own in groups if pip or own)
