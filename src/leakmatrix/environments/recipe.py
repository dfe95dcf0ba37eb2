"""What a cell's environment must hold, as data. Cells on the host's own drivers share one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.utils import canonicalize_name

from leakmatrix import secret, text
from leakmatrix.environments import worktree
from leakmatrix.environments.store import digest
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Cell, GitRef, LocalPath, Package, Release
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.loader import Matrix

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
    pip: tuple[str, ...] = ()  # requirements
    index: tuple[str, ...] = ()
    exclude_newer: str | None = None
    build_with: tuple[str, ...] = ()
    column: tuple[str | None, ...] = ()  # as the matrix spells it; tells local sources apart
    matrix_files: frozenset[str] = frozenset()  # within a working tree, but not its sources
    apt: tuple[str, ...] = ()
    script: bytes | None = None
    wants_latest: bool = False

    @classmethod
    def of(cls, cell: Cell, matrix: Matrix | None = None) -> Self:
        conda: list[str] = []
        pip: list[str] = []
        sources, latest = [], False
        for package in cell.packages:
            match package.source:
                case Release(version=None, conda=from_conda):
                    (conda if from_conda else pip).append(with_extras(package))
                    latest = True
                case Release(version=version, conda=True):
                    conda.append(f"{package.name} =={version}")
                case Release(version=version):
                    pip.append(f"{with_extras(package)}=={version}")
                case GitRef() | LocalPath():
                    sources.append(package)
        if cell.script or cell.icd.script:
            conda.append("pip")  # or a script's `pip install` would find the machine's
        column = (cell.axes.library, cell.axes.version, cell.axes.dependency)
        return cls(
            python=cell.python,
            icd=cell.icd,
            icd_script=_read_script(cell.icd.script),
            vendor=cell.vendor,
            driver=cell.driver.version if cell.driver and cell.driver.host else None,
            base_image=cell.base_image,
            packages=cell.packages,
            conda=(*conda, *cell.conda),
            pip=(*pip, *map(secret.reveal, cell.pip)),
            index=tuple(map(secret.reveal, cell.index)),
            exclude_newer=cell.exclude_newer,
            build_with=tuple(map(secret.reveal, cell.build_with)),
            column=() if all(map(_origin, sources)) else column,
            matrix_files=worktree.matrix_files(cell, matrix) if sources else frozenset(),
            apt=tuple(sorted(set(cell.apt))),
            script=_read_script(cell.script),
            wants_latest=latest,
        )

    @property
    def sources(self) -> tuple[Package, ...]:
        """The git refs and local paths."""
        return tuple(each for each in self.packages if not isinstance(each.source, Release))

    @property
    def key(self) -> str:
        """Names what was asked for, the same on every machine and wherever the project lies."""
        sources = [
            (with_extras(each), each.source.ref if isinstance(each.source, GitRef) else None)
            for each in self.sources
        ]
        origins = [*map(_origin, self.sources), *self.column]
        asked = (self.python, self.icd.name, self.icd.pin, self.conda, self.pip, self.apt)
        # These count only where they are used, so that adding one leaves every lock valid.
        optional = {
            "icd": not self.icd.built_in and self.icd_key,
            "vendor": self.vendor != self.icd.vendor and self.vendor,
            "driver": self.driver,
            "base-image": self.base_image,
            "index": self.index,
            "exclude-newer": self.exclude_newer,
            "build-with": self.build_with,
        }
        used = {name: value for name, value in optional.items() if value}
        return digest(asked, sources, origins, *([used] if used else []))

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


def project_of(requirement: secret.Text) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", str(requirement).strip(), maxsplit=1)[0])


def _read_script(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        return re.sub("\r\n?", "\n", text.decode(path.read_bytes())).encode()
    except OSError as error:
        raise BuildError(f"cannot read the build script: {error}") from error


def _origin(package: Package) -> str:
    """The part of a source's address that does not depend on the machine."""
    if isinstance(package.source, GitRef):
        url = secret.reveal(package.source.url)
        return "" if url.startswith(("file:", "/")) else url
    return ""
