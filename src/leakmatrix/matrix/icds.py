"""OpenCL ICDs as rows of data: the built-in icds.yaml, and a project's images/icds.yaml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

from leakmatrix.errors import UsageError
from leakmatrix.matrix import values
from leakmatrix.matrix.document import Node, read_document
from leakmatrix.matrix.keys import IcdKeys
from leakmatrix.matrix.spelling import hint, quoted

PROJECT_FILE = "images/icds.yaml"
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, kw_only=True)
class Icd:
    name: str
    pin: str | None = None  # the version of its first conda package, or else Debian package
    library: str | None = None  # what its .icd file holds; None is no OpenCL
    conda: tuple[str, ...] = ()
    conda_before: tuple[tuple[str, tuple[str, ...]], ...] = ()  # other packages below a version
    apt: tuple[str, ...] = ()
    script: Path | None = None  # installs what no package has
    env: Pairs = ()
    vendor: str | None = None  # of the GPU that it needs
    host_driver_only: bool = False
    product: str = ""  # whose version the pin is: "PoCL"
    patterns: Pairs = ()  # what it must show from inside
    built_in: bool = False

    @classmethod
    def read(cls, key: Node, keys: IcdKeys) -> Self:
        name = key.read(values.icd_name)
        if name != "none" and (lacking := {"library", "platform"} - keys.given.keys()):
            raise key.error(f"the ICD {name!r} needs `{min(lacking)}`")
        patterns = {"platform": keys.platform, "device": keys.device, "version": keys.version}
        if not keys.version and (packages := keys.conda or keys.apt):
            patterns["package"] = _package(packages[0])  # whose record then proves a pin
        return cls(
            name=name,
            library=keys.library,
            conda=keys.conda,
            conda_before=tuple(keys.conda_before.items()),
            apt=keys.apt,
            script=keys.script,
            env=tuple(keys.env.items()),
            vendor=keys.vendor,
            host_driver_only=keys.host_driver_only,
            product=keys.product or name,
            patterns=tuple((what, pattern) for what, pattern in patterns.items() if pattern),
        )

    @property
    def spelling(self) -> str:
        return f"{self.name}@{self.pin}" if self.pin else self.name

    @property
    def conda_specs(self) -> tuple[str, ...]:
        if not (self.pin and self.conda):
            return self.conda
        pin = _numbers(self.pin)
        older = [(_numbers(below), specs) for below, specs in self.conda_before]
        first, *rest = next((specs for below, specs in sorted(older) if pin < below), self.conda)
        return (f"{_package(first)} {self.pin}.*", *rest)

    @property
    def apt_specs(self) -> tuple[str, ...]:
        if not self.pin or self.conda:
            return self.apt
        return (f"{_package(self.apt[0])}={self.pin}*", *self.apt[1:])

    def library_in(self, prefix: str) -> str | None:
        return self.library and self.library.replace("$PREFIX", prefix)

    def variables(self, prefix: str) -> dict[str, str]:
        return {name: value.replace("$PREFIX", prefix) for name, value in self.env}


def _package(spec: str) -> str:
    return re.split("[ =<>!~]", spec)[0]


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _read_file(path: Path) -> dict[str, Icd]:
    rows = (Icd.read(key, IcdKeys(body)) for key, body in read_document(path).pairs())
    return {icd.name: icd for icd in rows}


@cache
def built_in() -> Mapping[str, Icd]:
    rows = _read_file(Path(__file__).with_suffix(".yaml"))
    return {name: replace(icd, built_in=True) for name, icd in rows.items()}


def of_project(base: Path) -> Mapping[str, Icd]:
    """The built-in ICDs and the project's own, which win."""
    path = base / PROJECT_FILE
    return {**built_in(), **(_read_file(path) if path.exists() else {})}


def parse_icd(text: str, known: Mapping[str, Icd] | None = None) -> Icd:
    """`NAME` or `NAME@VERSION`."""
    known = known or built_in()
    name, pinned, pin = (part.strip() for part in text.lower().partition("@"))
    if name not in known:
        raise UsageError(f"unknown ICD {quoted(name)}{hint(name, known)}")
    if pinned and not (known[name].conda or known[name].apt):
        raise UsageError(f"{text!r}: only an ICD that has `conda` or `apt` takes a version")
    return replace(known[name], pin=values.dotted(pin) if pinned else None)
