"""Git refs, working trees and archives, each made into a wheel."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from packaging.utils import canonicalize_name

from leakmatrix.errors import BuildError
from leakmatrix.images import conda, git, store, worktree
from leakmatrix.images.workbench import Workbench
from leakmatrix.matrix.cells import GitRef, LocalPath, Package


class Forge(Protocol):
    """Another place than this machine to compile in."""

    @property
    def key(self) -> str: ...

    def build(self, packages: conda.Packages, top: Path, source: Path, to: Path) -> None:
        """Write into `to` the wheel of `source`, which may use all that lies below `top`."""


@dataclass(frozen=True)
class Source:
    """A package that is on no index, at one state of its contents."""

    name: str  # with any extras
    origin: GitRef | LocalPath
    state: str  # a commit, or a digest of the contents
    tree: worktree.Snapshot | None = None
    forge: Forge | None = None

    @classmethod
    def of(cls, package: Package, *, commit: str | None = None, refresh: bool = False) -> Self:
        origin = package.source
        if isinstance(origin, GitRef):
            return cls(package.name, origin, commit or git.commit_of(origin, refresh=refresh))
        assert isinstance(origin, LocalPath)
        if origin.path.is_dir():
            tree = worktree.snapshot(origin.path)
            return cls(package.name, origin, tree.digest, tree)
        return cls(package.name, origin, store.file_digest(origin.path))

    @property
    def key(self) -> str:
        return store.digest(self.state, self.forge.key) if self.forge else self.state

    @property
    def project(self) -> str:
        return canonicalize_name(self.name.partition("[")[0].strip())

    def describe(self) -> str:
        kind = "commit" if isinstance(self.origin, GitRef) else "local files"
        return f"{self.project} from {kind} {self.state[:12]}"

    def wheel(self, bench: Workbench) -> Path:
        key = store.digest(self.key, bench)
        (wheel,) = store.folder("wheels", key, lambda to: self._build(bench, to)).glob("*.whl")
        if (found := canonicalize_name(wheel.name.partition("-")[0])) != self.project:
            raise BuildError(f"this source holds the package {found}, not {self.project}")
        return wheel

    def _build(self, bench: Workbench, to: Path) -> None:
        with store.scratch() as scratch:
            source = scratch / "source"
            if isinstance(self.origin, GitRef):
                git.check_out(self.origin.url, self.state, source)
            elif self.tree:
                source = self.tree.copy(source)
            else:
                source = Path(shutil.copyfile(self.origin.path, scratch / self.origin.path.name))
                if store.file_digest(source) != self.state:
                    raise BuildError(f"{source.name} changed while it was being copied: run again")
            if source.suffix == ".whl":
                source.rename(to / source.name)
            elif self.forge:
                self.forge.build(bench.packages, scratch, source, to)
            else:
                arguments = ["build", "--wheel", f"--out-dir={to}", "--", str(source)]
                bench.uv(arguments, f"cannot build {self.describe()}", compilers=True)
