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
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.wheels import PackageSource, WheelBuilder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef, LocalPath
from leakmatrix.matrix.values import project_of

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


@dataclass(frozen=True, kw_only=True)
class FileSet:
    """Installed Python packages to add to the prefix, made only if someone needs them."""

    key: str
    folder: Callable[[], Path]


@dataclass(frozen=True, kw_only=True)
class BuildPlan:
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
) -> BuildPlan:
    """Decide what `locked` leaves open. `latest` and branches move past it, unless we `hold`."""
    resolver, has_moved = _Resolver(recipe, locked, refresh, builder), False
    try:
        has_moved = bool(locked and not hold and resolver.has_moved(locked))
    except store.Unreachable as error:
        hold = True
        console.warn(f"{error}. So `latest` and branches are as locked, and newer ones may be out")
    if locked and not has_moved:
        pins, sources = resolver.as_locked(locked)
        held = hold and _moving(recipe, pins)
        notes = [f"locked, held at {held}" if held else "locked"]
    else:
        pins, sources = resolver.newest()
        notes = [f"past its lock, at {_moving(recipe, pins)}"] if locked else []
    if any(project_of(pin) == "pocl-binary-distribution" for pin in pins.pip):
        raise BuildError(
            "pocl-binary-distribution (pyopencl[pocl]) would add a second ICD to the cell:"
            " drop it, and name an ICD under `icds`"
        )
    installer, versions = Installer(recipe, pins.conda), pins.versions
    built = {source.package: source.installed(installer) for source in sources}
    return BuildPlan(
        recipe=recipe,
        pins=pins,
        file_sets=_file_sets(installer, pins, sources),
        installed=tuple(
            built.get(p) or Installed(name=p.name, version=versions.get(project_of(p.name)))
            for p in recipe.packages
        ),
        ships_matrix_files=any(source.ships_matrix_files for source in sources),
        notes=(*(source.describe() for source in sources), *notes),
    )


def _moving(recipe: Recipe, pins: Pins) -> str:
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


@dataclass(frozen=True)
class _Resolver:
    recipe: Recipe
    locked: Pins | None
    refresh: bool
    builder: WheelBuilder | None

    def has_moved(self, locked: Pins) -> bool:
        """Whether `latest` or a branch is no longer what the lock says."""
        if (self._conda(), self._commits()) != (locked.conda, locked.commits):
            return True
        if not (latest := self.recipe.latest(conda=False)):
            return False
        pip, _ = pypi.resolve(*self._build(locked), max_age=store.age_of_run())
        return _pins_of(latest, pip) != _pins_of(latest, locked.pip)

    def newest(self) -> tuple[Pins, list[PackageSource]]:
        pins = replace(self.locked or Pins(conda=()), conda=self._conda(), commits=self._commits())
        (installer, sources), latest = self._build(pins), self.recipe.latest(conda=False)
        max_age = store.age_of_run() if latest or self.refresh else None
        pip, displaced = pypi.resolve(installer, sources, max_age=max_age)
        # If the rest can stay as locked, what changes in the cell is the new release's doing.
        if rest := [pin for pin in pins.pip if project_of(pin) not in latest]:
            with suppress(BuildError):
                pip, displaced = pypi.resolve(installer, sources, rest + _pins_of(latest, pip))
        packages = tuple(each for each in pins.conda if each.name not in displaced)
        return replace(pins, conda=packages, pip=pip), sources

    def as_locked(self, locked: Pins) -> tuple[Pins, list[PackageSource]]:
        """Local files may change under a lock, for as long as its packages still serve them."""
        installer, sources = self._build(locked)
        if any(isinstance(source.package.source, LocalPath) for source in sources):
            pip, _ = pypi.resolve(installer, sources, locked.pip)
            if lacking := sorted(set(pip) - set(locked.pip)):
                raise BuildError(
                    f"the lock is stale: local files now need {', '.join(lacking)};"
                    " run `leakmatrix lock`"
                )
        return locked, sources

    def _conda(self) -> conda.Packages:
        recipe, locked, latest = self.recipe, self.locked, self.recipe.latest(conda=True)
        if locked and not latest:
            return locked.conda
        specs = (*recipe.library_specs, *recipe.icd_specs, *recipe.driver_specs)
        usual = LATEST_SECONDS if recipe.icd_specs and recipe.icd.pin is None else None
        max_age = store.age_of_run() if latest or self.refresh else usual
        newest = conda.solve(specs, gpu=bool(recipe.vendor), max_age=max_age)
        found = Pins(conda=newest).versions
        if locked and all(found.get(name) == locked.versions.get(name) for name in latest):
            return locked.conda
        return newest

    def _commits(self) -> dict[str, str]:
        found = dict(self.locked.commits) if self.locked else {}
        for package in self.recipe.sources:
            if isinstance(package.source, GitRef):
                commit, moves = commits.look_up(package.source, refresh=self.refresh)
                if moves or not self.locked:
                    found[package.name] = commit
        return found

    def _build(self, pins: Pins) -> tuple[Installer, list[PackageSource]]:
        installer, files = Installer(self.recipe, pins.conda), self.recipe.matrix_files
        found = (PackageSource.of(p, files, pins.commits.get(p.name)) for p in self.recipe.sources)
        return installer, [replace(s, builder=self.builder).checked(installer) for s in found]


def _pins_of(projects: set[str], pins: tuple[str, ...]) -> list[str]:
    return [pin for pin in pins if project_of(pin) in projects]


def _file_sets(
    installer: Installer, pins: Pins, sources: list[PackageSource]
) -> tuple[FileSet, ...]:
    """Split the packages so that versions of a library share the files of their dependencies."""

    def file_set(pip: list[str], own: list[PackageSource]) -> FileSet:
        key = store.digest(installer.key, pip, [source.key for source in own])
        return FileSet(key=key, folder=lambda: pypi.install(key, installer, pip, own, sources))

    library = [] if sources else [project_of(first) for first in installer.recipe.pip[:1]]
    groups = [
        ([pin for pin in pins.pip if project_of(pin) not in library], []),
        ([pin for pin in pins.pip if project_of(pin) in library], sources),
    ]
    return tuple(file_set(pip, own) for pip, own in groups if pip or own)
