"""A package's releases on PyPI or conda-forge, the yanked ones too."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote

import requests
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from pypi_simple import (
    DistributionPackage,
    ProjectPage,
    PyPISimple,
    UnsupportedRepoVersionError,
)

from leakmatrix import secret
from leakmatrix.environments import conda, store
from leakmatrix.environments.indexes import locations, pip_settings
from leakmatrix.environments.plan import LATEST_SECONDS
from leakmatrix.matrix.needs import PYTHONS, allowed


@dataclass(frozen=True, kw_only=True)
class Build:
    """One file of a release."""

    version: str
    pythons: tuple[str, ...]  # those that can install it here
    compiled: bool = True  # false for a source archive
    yanked: bool = False
    uploaded: datetime | None = None  # not every index tells


def builds(
    name: str, *, from_conda: bool, indexes: Sequence[secret.Text] = ()
) -> tuple[Build, ...]:
    """`indexes` are looked in before the machine's own."""
    known = locations(indexes)  # alive for as long as errors may name them
    urls, links = ([secret.reveal(each) for each in part] for part in known)
    return store.remember(
        store.private_digest("builds", name, conda.mirror() if from_conda else known),
        tuple[Build, ...],
        lambda: tuple(
            dict.fromkeys(_on_conda_forge(name) if from_conda else _on_pypi(name, urls, links))
        ),
        what=f"the releases of {name}",
        max_age=LATEST_SECONDS if from_conda else 0,
    )


def _on_conda_forge(name: str) -> Iterator[Build]:
    for version, depends in conda.records_of(name):
        abis = [spec.split()[1].removesuffix(".*") for spec in depends if "python_abi " in spec]
        yield Build(version=version, pythons=tuple(abis) or PYTHONS)


def _on_pypi(name: str, indexes: Sequence[str], links: Sequence[str]) -> Iterator[Build]:
    project = canonicalize_name(name)
    pages = [*(f"{index.rstrip('/')}/{project}/" for index in indexes), *links]
    for file in (file for page in pages for file in _files(page)):
        try:
            if file.filename.endswith(".whl"):
                found, version, _, tags = parse_wheel_filename(file.filename)
            else:
                (found, version), tags = parse_sdist_filename(file.filename), frozenset()
        except ValueError:  # an egg, an installer, or no file of a package at all
            continue
        here = [t for t in tags if re.fullmatch(f"any|.*linux.*{platform.machine()}", t.platform)]
        pythons = tuple(
            python
            for python in allowed(file.requires_python)
            if not tags or any(_serves(tag.interpreter, tag.abi, python) for tag in here)
        )
        if found == project:
            yield Build(
                version=str(version),
                pythons=pythons,
                compiled=bool(tags),
                yanked=file.is_yanked,
                uploaded=file.upload_time,
            )


def _serves(interpreter: str, abi: str, python: str) -> bool:
    minor = python.partition(".")[2]
    if abi == "abi3":
        return int(interpreter.removeprefix("cp3")) <= int(minor)
    return interpreter in ("py3", f"cp3{minor}") and not abi.endswith("t")


def _files(page: str) -> list[DistributionPackage]:
    if not page.startswith(("http:", "https:")):
        folder = Path(unquote(page.removeprefix("file://")))
        if (folder / "index.html").is_file():
            return ProjectPage.from_html("", (folder / "index.html").read_bytes()).packages
        return [_unlisted(file.name) for file in folder.glob("*")]
    try:
        with PyPISimple() as client:
            response = client.s.get(
                page,
                headers={"Accept": client.accept},
                verify=os.environ.get("SSL_CERT_FILE") or pip_settings().get("PIP_CERT", True),
                timeout=60,
            )
        # An index on S3, such as PyTorch's, answers 403 for a name that it does not have.
        if response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            return []
        response.raise_for_status()
        return ProjectPage.from_response(response, "").packages
    except (requests.RequestException, ValueError, UnsupportedRepoVersionError) as error:
        raise store.Unreachable(secret.mask(f"cannot read {page}: {error}")) from error


def _unlisted(name: str) -> DistributionPackage:
    return DistributionPackage(name, name, None, None, None, {}, None, None)
