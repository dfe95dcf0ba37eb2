"""Git refs, working trees and archives, each made into a wheel."""

import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import tomlkit
from packaging.utils import canonicalize_name

from leakmatrix import text
from leakmatrix.environments import commits, store, worktree
from leakmatrix.environments.environment import Installed
from leakmatrix.environments.installer import Installer
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef, LocalPath, Package
from leakmatrix.matrix.values import project_of


class WheelBuilder(Protocol):
    """Another place than this machine to compile in."""

    @property
    def key(self) -> str: ...

    def build(self, installer: Installer, top: Path, source: Path, to: Path) -> None:
        """Write into `to` the wheel of `source`, which may use all that lies below `top`."""


@dataclass(frozen=True)
class PackageSource:
    """A package that is on no index, at one state of its contents."""

    package: Package
    state: str  # a commit, or a digest of the contents
    snapshot: worktree.Snapshot | None = None
    builder: WheelBuilder | None = None
    ships_matrix_files: bool = False

    @classmethod
    def of(
        cls, package: Package, matrix_files: frozenset[str] = frozenset(), commit: str | None = None
    ) -> Self:
        origin = package.source
        if isinstance(origin, GitRef):
            return cls(package, commit or commits.commit_of(origin))
        assert isinstance(origin, LocalPath)
        if origin.path.is_dir():
            snapshot = worktree.snapshot(origin.path)
            return cls(package, snapshot.digest(matrix_files), snapshot)
        return cls(package, store.file_digest(origin.path))

    @property
    def key(self) -> str:
        return store.digest(self.state, self.builder and self.builder.key)

    @property
    def whole_state(self) -> str:
        """With the matrix's own files in a working tree."""
        return self.snapshot.whole_digest if self.snapshot else self.state

    @property
    def project(self) -> str:
        return project_of(self.package.name)

    def checked(self, installer: Installer) -> Self:
        """If the wheel turns out to hold a file of the matrix, every file of the tree counts."""
        if not self.snapshot or self.state == self.snapshot.whole_digest:
            return self
        with zipfile.ZipFile(self.wheel(installer)) as wheel:
            shipped = wheel.namelist()
        if self.snapshot.ships_any(installer.recipe.matrix_files, shipped):
            return replace(self, state=self.snapshot.whole_digest, ships_matrix_files=True)
        return self

    def describe(self) -> str:
        kind = "commit" if isinstance(self.package.source, GitRef) else "local files"
        return f"{self.project} from {kind} {self.state[:12]}"

    def installed(self, installer: Installer) -> Installed:
        found = self.origin(installer.recipe.matrix_files)
        if isinstance(self.package.source, GitRef):
            return found  # its version would take a compile even where the cell can be pulled
        return replace(found, version=self.wheel(installer).name.split("-")[1])

    def origin(self, matrix_files: frozenset[str] = frozenset()) -> Installed:
        found = Installed(name=self.package.name)
        if isinstance(origin := self.package.source, GitRef):
            branch = None if self.state.startswith(origin.ref) else origin.ref
            return replace(found, commit=self.state, branch=branch)
        if self.snapshot and (head := self.snapshot.head):
            edited = bool(self.snapshot.sources_among(head.edited, matrix_files))
            return replace(found, commit=head.commit, branch=head.branch, edited=edited)
        return found

    def wheel(self, installer: Installer) -> Path:
        key = store.digest(self.key, self.project, installer.key)
        (wheel,) = store.folder("wheels", key, lambda to: self._build(installer, to)).glob("*.whl")
        if (found := canonicalize_name(wheel.name.partition("-")[0])) != self.project:
            raise BuildError(f"this source holds the package {found}, not {self.project}")
        return wheel

    def _build(self, installer: Installer, to: Path) -> None:
        with store.scratch() as scratch:
            source = self.copy(scratch)
            if source.suffix == ".whl":
                source.rename(to / source.name)
                return
            if build_with := installer.build_with:
                source = source if source.is_dir() else unpacked(source, scratch / "source")
                _require(source / "pyproject.toml", build_with)
            if self.builder:
                self.builder.build(installer, scratch, source, to)
            else:
                arguments = ["--wheel", f"--out-dir={to}", "--", str(source)]
                installer.uv(
                    "build", arguments, f"cannot build {self.describe()}", installer.compilers()
                )

    def copy(self, to: Path) -> Path:
        if isinstance(origin := self.package.source, GitRef):
            return commits.check_out(origin.url, self.state, to / "source")
        if self.snapshot:
            return self.snapshot.copy(to / "source")
        assert isinstance(origin, LocalPath)
        copy = Path(shutil.copyfile(origin.path, to / origin.path.name))
        if store.file_digest(copy) != self.state:
            raise BuildError(f"{copy.name} changed while it was being copied: run again")
        return copy


def unpacked(archive: Path, to: Path) -> Path:
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, to, "zip")
        else:
            shutil.unpack_archive(archive, to, "tar", filter="data")
        (project,) = to.iterdir()
    except (shutil.ReadError, ValueError) as error:
        raise BuildError(f"{archive.name} is not an archive of one project's folder") from error
    return project


def _require(pyproject: Path, wanted: Sequence[str]) -> None:
    """Put `wanted` in place of a project's own build requirements of the same names.

    uv can narrow a build requirement, but can neither override nor add one. The rest of the file
    keeps its text, because builds read their version from it with patterns.
    """
    try:
        settings = tomlkit.parse(text.decode(pyproject.read_bytes()) if pyproject.exists() else "")
        own = settings.setdefault("build-system", {"requires": ["setuptools"]})["requires"]
    except (ValueError, KeyError) as error:
        raise BuildError(f"`build-with` cannot read pyproject.toml: {error}") from error
    replaced = set(map(project_of, wanted))
    kept = [each for each in own if project_of(each) not in replaced]
    own.clear()
    own.extend([*kept, *wanted])
    pyproject.unlink(missing_ok=True)  # it may be a link
    pyproject.write_text(tomlkit.dumps(settings), "utf-8")
