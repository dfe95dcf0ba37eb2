"""A cell: one driver x ICD x library version, with all it takes to build and run it."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from leakmatrix.matrix.icds import Icd
from leakmatrix.model.axes import Axes
from leakmatrix.model.protocol import Job
from leakmatrix.secret import Text

CUDA_VENDOR = "nvidia"  # whose card `gpu: true` and the driver axis mean


@dataclass(frozen=True, kw_only=True)
class Driver:
    version: str  # "580" matches any 580.*
    gpu: str | None = None  # a part of the card's name
    runs_on: tuple[str, ...] = ()
    host: str | None = None  # the host's driver, where `version` is a package in the image
    runner: str | None = None  # the matrix's entry for that host, which may spell it otherwise

    @property
    def spelling(self) -> str:
        return f"{self.version}@{self.host}" if self.host else self.version

    @property
    def kernel_module(self) -> str:
        return self.host or self.version

    def why_never(self, host: str | None = None) -> str | None:
        """Why a package cannot be measured on a host's driver, by default the one that it names.

        An older one does not load, and the host's own would pass for one of the same version.
        """
        if self.host is None:
            return None
        host = host or self.host
        own, hosts = ([int(n) for n in re.findall(r"\d+", text)] for text in (self.version, host))
        if own > hosts[: len(own)]:
            return None
        return f"the packaged driver {self.version} is not newer than the host's {host}"


@dataclass(frozen=True, kw_only=True)
class Release:
    version: str | None  # None is the latest
    conda: bool = False  # from conda-forge, not PyPI


@dataclass(frozen=True, kw_only=True)
class GitRef:
    url: Text
    ref: str


@dataclass(frozen=True, kw_only=True)
class LocalPath:
    path: Path  # a wheel, a source archive or a working tree


@dataclass(frozen=True, kw_only=True)
class Package:
    name: str  # on PyPI or conda-forge
    source: Release | GitRef | LocalPath
    extras: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Suite:
    """GoogleTest's, CTest's or Go's tests. Its `path` stands for it among a job's files."""

    kind: str
    build: str | None  # a shell command; None if it is run as it is found
    path: Path  # absolute. It need not exist, since the build runs in a copy
    folder: Path  # in which the build runs
    source: GitRef | None = None  # to build in place of the working tree
    prefix: str = ""  # of its rows' names

    @property
    def spelling(self) -> str:
        """The path as the build sees it."""
        is_found = self.build is None and not self.path.is_relative_to(self.folder)
        return str(self.path) if is_found else os.path.relpath(self.path, self.folder)

    @property
    def name(self) -> str:
        return f"{self.kind} {'./...' if self.spelling == '...' else self.spelling}"

    def moved(self, to: Callable[[Path], Path]) -> Self:
        """The same suite in another folder. A build may spell the old one's path."""
        folder = to(self.folder)
        old = rf"{re.escape(str(self.folder))}(?![\w.-])"
        build = self.build and re.sub(old, lambda _: str(folder), self.build)
        path = Path(os.path.normpath(folder / self.spelling))
        return replace(self, build=build, path=path, folder=folder)


@dataclass(frozen=True, kw_only=True)
class Cell:
    axes: Axes
    icd: Icd
    driver: Driver | None = None  # None on a CPU ICD, or where any driver will do
    gpu: bool = False  # it gets a card, whatever its ICD
    python: str = "3.12"  # 3.14t is free-threaded
    proves_python: bool = False  # Python is an axis, so no other interpreter may stand in
    base_image: str | None = None  # the library's own, in place of the matrix's
    index: tuple[Text, ...] = ()  # Python indexes to look in before the machine's
    exclude_newer: str | None = None  # a date: take the dependencies of that day
    build_with: tuple[Text, ...] = ()  # requirements for building a source
    packages: tuple[Package, ...] = ()  # the library (a model has none), then its dependencies
    pip: tuple[Text, ...] = ()  # further requirements
    conda: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    script: Path | None = None  # a shell script that the build runs last
    env: Mapping[str, Text] = field(default_factory=dict)  # set at run time
    scenarios: tuple[Path, ...] = ()  # absolute files or folders
    tests: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # see suites.read_tests
    suites: tuple[Suite, ...] = ()
    only: tuple[str, ...] = ()  # patterns from `--only scenario=`
    pytest_options: tuple[str, ...] = ()  # `-k` and `-m`
    timeout: float = Job.timeout
    memory: int = Job.memory
    must_see: float = Job.must_see
    peak_limit: float | None = None  # the share by which `compare` lets a peak rise

    @property
    def vendor(self) -> str | None:
        """Whose card it needs, if any."""
        return self.icd.vendor or (CUDA_VENDOR if self.gpu or self.driver else None)

    @property
    def machine(self) -> str:
        """The kind of machine that it needs: `cpu`, `gpu`, `gpu-580` or `gpu-amd`."""
        if self.vendor == CUDA_VENDOR:
            return f"gpu-{self.driver.spelling.replace('@', '-on-')}" if self.driver else "gpu"
        return f"gpu-{self.vendor}" if self.vendor else "cpu"
