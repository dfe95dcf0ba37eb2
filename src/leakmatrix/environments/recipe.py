"""What a cell's environment must hold, as data. Cells on the host's own drivers share one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from leakmatrix import secret, text
from leakmatrix.environments import worktree
from leakmatrix.environments.store import digest
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Cell, GitRef, Package, Release
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.loader import Matrix
from leakmatrix.matrix.values import project_of
from leakmatrix.secret import Text

DRIVER_PACKAGE = "cuda-compat-impl"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    python: str
    icd: Icd
    icd_script: bytes | None = None
    vendor: str | None = None  # of the GPU that it runs on
    driver: str | None = None  # the version of a packaged driver
    base_image: str | None = None  # the library's own
    packages: tuple[Package, ...] = ()  # all that the matrix gives a version
    conda: tuple[str, ...] = ()  # match specs, beside Python, the ICD and the driver
    pip: tuple[Text, ...] = ()  # requirements
    index: tuple[Text, ...] = ()
    exclude_newer: str | None = None
    build_with: tuple[Text, ...] = ()
    column: tuple[str | None, ...] = ()  # as the matrix spells it
    matrix_files: frozenset[str] = frozenset()  # within a working tree, but not its sources
    apt: tuple[str, ...] = ()
    script: bytes | None = None

    @classmethod
    def of(cls, cell: Cell, matrix: Matrix | None = None) -> Self:
        conda: list[str] = []
        pip: list[str] = []
        for package in cell.packages:
            match package.source:
                case Release(version=None, conda=from_conda):
                    (conda if from_conda else pip).append(with_extras(package))
                case Release(version=version, conda=True):
                    conda.append(f"{package.name} =={version}")
                case Release(version=version):
                    pip.append(f"{with_extras(package)}=={version}")
        if cell.script or cell.icd.script:
            conda.append("pip")  # or a script's `pip install` would find the machine's
        has_sources = not all(isinstance(each.source, Release) for each in cell.packages)
        return cls(
            python=cell.python,
            icd=cell.icd,
            icd_script=_read_script(cell.icd.script),
            vendor=cell.vendor,
            driver=cell.driver.version if cell.driver and cell.driver.host else None,
            base_image=cell.base_image,
            packages=cell.packages,
            conda=(*conda, *cell.conda),
            pip=(*pip, *cell.pip),
            index=cell.index,
            exclude_newer=cell.exclude_newer,
            build_with=cell.build_with,
            column=(cell.axes.library, cell.axes.version, cell.axes.dependency),
            matrix_files=worktree.matrix_files(cell, matrix) if has_sources else frozenset(),
            apt=tuple(sorted(set(cell.apt))),
            script=_read_script(cell.script),
        )

    @property
    def sources(self) -> tuple[Package, ...]:
        """The git refs and local paths."""
        return tuple(each for each in self.packages if not isinstance(each.source, Release))

    def latest(self, *, conda: bool) -> set[str]:
        """The projects of which it takes the newest release, from conda-forge or from an index."""
        newest = Release(version=None, conda=conda)
        return {project_of(each.name) for each in self.packages if each.source == newest}

    @property
    def key(self) -> str:
        """Names what was asked for, the same on every machine and wherever the project lies."""
        return self._key(str)

    @property
    def keys(self) -> tuple[str, str]:
        """Those that a stored file may have for it. Up to 0.2.0 its secrets counted."""
        return self.key, self._key(secret.reveal)

    def _key(self, spelled: Callable[[Text], str]) -> str:
        sources = [
            (with_extras(each), each.source.ref if isinstance(each.source, GitRef) else None)
            for each in self.sources
        ]
        pip, index, build_with, origins = (
            list(map(spelled, texts))
            for texts in (self.pip, self.index, self.build_with, map(_origin, self.sources))
        )
        is_vague = not all(origins) or secret.HIDDEN in " ".join([*pip, *index, *build_with])
        asked = (self.python, self.icd.name, self.icd.pin, self.conda, pip, self.apt)
        # These count only where they are used, so that adding one leaves every lock valid.
        optional = {
            "icd": not self.icd.built_in and self.icd_key,
            "vendor": self.vendor != self.icd.vendor and self.vendor,
            "driver": self.driver,
            "base-image": self.base_image,
            "index": index,
            "exclude-newer": self.exclude_newer,
            "build-with": build_with,
        }
        used = {name: value for name, value in optional.items() if value}
        column = self.column if is_vague else ()  # tells apart what the addresses do not
        return digest(asked, sources, [*origins, *column], *([used] if used else []))

    @property
    def icd_key(self) -> str:
        """Changes with any part of the ICD's row that goes into a cell."""
        icd = self.icd
        row = (icd.name, icd.library, icd.conda_specs, icd.apt_specs, icd.env, icd.vendor)
        return digest(row, self.icd_script)

    @property
    def library_specs(self) -> tuple[str, ...]:
        """The conda packages that depend neither on the ICD nor on the driver."""
        loader = ("ocl-icd",) if self.icd.library else ()
        return (*python_specs(self.python), *loader, *self.conda)

    @property
    def icd_specs(self) -> tuple[str, ...]:
        return self.icd.conda_specs

    @property
    def driver_specs(self) -> tuple[str, ...]:
        return (f"{DRIVER_PACKAGE} {self.driver}.*",) if self.driver else ()


def python_specs(python: str) -> tuple[str, ...]:
    free_threaded = ("python-freethreading",) if python.endswith("t") else ()
    return (f"python {python.removesuffix('t')}.*", *free_threaded)


def with_extras(package: Package) -> str:
    return f"{package.name}[{','.join(package.extras)}]" if package.extras else package.name


def _read_script(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        return re.sub("\r\n?", "\n", text.decode(path.read_bytes())).encode()
    except OSError as error:
        raise BuildError(f"cannot read the build script: {error}") from error


def _origin(package: Package) -> Text:
    """The part of a source's address that does not depend on the machine."""
    url = package.source.url if isinstance(package.source, GitRef) else ""
    return "" if str(url).startswith(("file:", "/")) else url
