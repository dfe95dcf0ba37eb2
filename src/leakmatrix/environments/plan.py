"""A recipe with every version decided: all that is needed to make an image or a folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from leakmatrix.environments import conda, pypi, store
from leakmatrix.environments.environment import Installed
from leakmatrix.environments.installer import Installer
from leakmatrix.environments.layout import REVISION
from leakmatrix.environments.recipe import Recipe, project_of
from leakmatrix.environments.wheels import Source, WheelBuilder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef, LocalPath

LATEST_SECONDS = 3600  # for how long an answer to "what is the latest?" stands


@dataclass(frozen=True, kw_only=True)
class Pins:
    conda: conda.Packages
    pip: tuple[str, ...] = ()
    commits: Mapping[str, str] = field(default_factory=dict)  # by package
    apt: tuple[str, ...] = ()  # "name=version"; only a lock has them
    icd_apt: tuple[str, ...] = ()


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
    wheels: Callable[[], list[Path]] = list  # of the sources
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
) -> Plan:
    """Decide what `locked` leaves open. Answers are kept, so a second time takes no network."""

    def max_age(moves: bool) -> float | None:
        # A refresh still shares its answers among the cells of one command.
        return store.age_of_run() if refresh else LATEST_SECONDS if moves else None

    if locked:
        packages = locked.conda
    else:
        specs = (*recipe.library_specs, *recipe.icd_specs, *recipe.driver_specs)
        moves = recipe.wants_latest or (bool(recipe.icd_specs) and recipe.icd.pin is None)
        packages = conda.solve(specs, gpu=bool(recipe.vendor), max_age=max_age(moves))
    installer = Installer(recipe, packages)
    commits = locked.commits if locked else {}
    found = [
        Source.of(each, recipe.matrix_files, commit=commits.get(each.name), refresh=refresh)
        for each in recipe.sources
    ]
    sources = [replace(source, builder=builder).checked(installer) for source in found]
    if locked:
        pins = _check(installer, locked, sources)
    else:
        pins = _decide(installer, sources, max_age(recipe.wants_latest))
    if any(project_of(pin) == "pocl-binary-distribution" for pin in pins.pip):
        raise BuildError(
            "pocl-binary-distribution (pyopencl[pocl]) would add a second ICD to the cell:"
            " drop it, and name an ICD under `icds`"
        )
    installer = Installer(recipe, pins.conda)
    return Plan(
        recipe=recipe,
        pins=pins,
        file_sets=_file_sets(installer, pins, sources),
        installed=_installed(installer, pins, sources),
        wheels=lambda: [source.wheel(installer) for source in sources],
        ships_matrix_files=[each.state for each in found] != [each.state for each in sources],
        notes=(*(source.describe() for source in sources), *(["locked"] if locked else [])),
    )


def _decide(installer: Installer, sources: list[Source], max_age: float | None) -> Pins:
    pip, displaced = pypi.resolve(installer, sources, max_age=max_age)
    from_git = [source for source in sources if isinstance(source.package.source, GitRef)]
    return Pins(
        conda=tuple(each for each in installer.all_packages if each.name not in displaced),
        pip=pip,
        commits={source.package.name: source.state for source in from_git},
    )


def _check(installer: Installer, locked: Pins, sources: list[Source]) -> Pins:
    """Local files may change under a lock, for as long as its packages still serve them."""
    if any(isinstance(source.package.source, LocalPath) for source in sources):
        pip, _ = pypi.resolve(installer, sources, constraints=locked.pip)
        if lacking := sorted(set(pip) - set(locked.pip)):
            raise BuildError(
                f"the lock is stale: local files now need {', '.join(lacking)};"
                " run `leakmatrix lock`"
            )
    return locked


def _file_sets(installer: Installer, pins: Pins, sources: list[Source]) -> tuple[FileSet, ...]:
    """Split the packages so that versions of a library share the files of their dependencies."""

    def file_set(pip: list[str], sources: list[Source]) -> FileSet:
        key = store.digest(installer.key, pip, [source.key for source in sources])
        return FileSet(key=key, folder=lambda: pypi.install(key, installer, pip, sources))

    library = [] if sources else [project_of(first) for first in installer.recipe.pip[:1]]
    groups = [
        ([pin for pin in pins.pip if project_of(pin) not in library], []),
        ([pin for pin in pins.pip if project_of(pin) in library], sources),
    ]
    return tuple(file_set(pip, sources) for pip, sources in groups if pip or sources)


def _installed(installer: Installer, pins: Pins, sources: list[Source]) -> tuple[Installed, ...]:
    versions = {project_of(package.name): package.version for package in pins.conda}
    versions |= {project_of(pin): pin.partition("==")[2] for pin in pins.pip if "==" in pin}
    built = {source.package: source.installed(installer) for source in sources}
    return tuple(
        built.get(each) or Installed(name=each.name, version=versions.get(project_of(each.name)))
        for each in installer.recipe.packages
    )
