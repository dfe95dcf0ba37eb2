"""What a bisection walks along, oldest first: releases, commits, or an ICD's versions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from leakmatrix import secret
from leakmatrix.bisect import releases
from leakmatrix.bisect.releases import Build
from leakmatrix.environments import commits, conda, store
from leakmatrix.errors import BuildError, UsageError
from leakmatrix.matrix.cells import Cell, GitRef, Package, Release
from leakmatrix.matrix.icds import Icd
from leakmatrix.matrix.needs import PYTHONS, allowed
from leakmatrix.matrix.values import project_of
from leakmatrix.matrix.versions import LATEST, as_version, parse_source
from leakmatrix.starter import metadata

GRACE = timedelta(days=1)  # a dependency may be published just after the release that needs it
SAMPLE = 9  # commits that are asked which Pythons they take
SERIES = 10  # of releases, such as 1.16, back to which a search with no start goes

Ends = tuple[str | None, str]


@dataclass(frozen=True, kw_only=True)
class Needs:
    pythons: tuple[str, ...]  # that it can run on, the preferred one first
    day: datetime | None = None  # for its dependencies; None is today


@dataclass(frozen=True, kw_only=True)
class SearchPoint:
    name: str  # a version, or a commit's whole hash
    label: str
    source: Release | GitRef | None  # None for a version of the ICD
    known: Needs | None = None

    @cached_property
    def needs(self) -> Needs:
        if not isinstance(self.source, GitRef):
            return self.known or Needs(pythons=PYTHONS)
        url, commit = self.source.url, self.source.ref
        required = metadata.required_python(lambda file: commits.file_at(url, commit, file))
        day = commits.date_of(url, commit)
        return Needs(pythons=_in_use(allowed(required), day), day=day)

    def cell(self, base: Cell, package: str, *, dated: bool) -> Cell:
        """The cell with this point in place of its own version of the package."""
        if self.source is None:
            return replace(base, icd=replace(base.icd, pin=self.name))
        own = next((each for each in base.packages if each.name == package), None)
        if base.suites and isinstance(self.source, GitRef):
            base = replace(base, suites=tuple(replace(s, source=self.source) for s in base.suites))
            if not own:
                return base
        new = replace(own, source=self.source) if own else Package(name=package, source=self.source)
        cell = replace(base, packages=(new, *(each for each in base.packages if each is not own)))
        if not (dated and self.needs.day):
            return cell
        last = (self.needs.day + GRACE).astimezone(UTC)
        return replace(cell, exclude_newer=f"{last:%Y-%m-%dT%H:%M:%SZ}")

    def python(self, wanted: str) -> str:
        """That Python if this point can run on it, or else the nearest that it can."""

        def distance(python: str) -> int:
            return abs(_minor(python) - _minor(wanted))

        nearest = min(self.needs.pythons, key=distance, default=wanted)
        return nearest if distance(nearest) else wanted


def _minor(python: str) -> int:
    return int(python.removesuffix("t").split(".")[1])


def _in_use(pythons: Sequence[str], day: datetime | None) -> tuple[str, ...]:
    """Those for which the dependencies of that day have wheels: 3.12's came by January 2024."""
    ready = tuple(python for python in pythons if not day or 2012 + _minor(python) <= day.year)
    return ready or tuple(sorted(pythons, key=_minor)[:1])


def best_python(along: Sequence[SearchPoint], among: Sequence[str] = PYTHONS) -> str:
    """The one on which most points can run, so that no change is Python's."""
    if isinstance(along[0].source, GitRef):
        along = [*along[: -1 : 1 + len(along) // SAMPLE], along[-1]]

    def served(python: str) -> tuple[int, int]:
        has = [python in point.needs.pythons for point in along]
        return has[0] and has[-1], sum(has)

    return max(among or PYTHONS, key=served)


def series_starts(along: Sequence[SearchPoint]) -> list[int]:
    """The place of the first release of each of the newest series, the newest first.

    A leak mostly comes with a series and goes with one of its fixes, so these are where it shows.
    """
    starts: dict[tuple[int, ...], int] = {}
    for at, point in enumerate(along):
        if not isinstance(point.source, GitRef):
            starts.setdefault(Version(point.name).release[:2], at)
    return list(starts.values())[::-1][:SERIES]


def points_between(
    package: str, ends: Ends, *, from_conda: bool, indexes: Sequence[secret.Text] = ()
) -> list[SearchPoint]:
    """From one end to the other, in whichever order they were given."""
    if _is_git(ends):
        if ends[0] is None:
            raise UsageError("a search along commits needs --from, the older ref")
        return _two_or_more(_commits(ends[0], "HEAD" if ends[1] == LATEST else ends[1]))
    builds = releases.builds(package, from_conda=from_conda, indexes=indexes)
    index = "conda-forge" if from_conda else "the package index"
    return _two_or_more(_releases(package, ends, builds, index, from_conda))


def icd_points(icd: Icd, ends: Ends) -> list[SearchPoint]:
    if _is_git(ends):
        raise UsageError(f"{icd.product} is taken from conda-forge: give two of its versions")
    names = {conda.name_in(specs[0]) for specs in (icd.conda, *dict(icd.conda_before).values())}
    builds = [
        build
        for name in sorted(names)
        for build in releases.builds(name, from_conda=True)
        if re.fullmatch(r"\d+(\.\d+)*", build.version)
        if project_of(replace(icd, pin=build.version).conda_specs[0]) == project_of(name)
    ]
    found = _releases(icd.product, ends, builds, "conda-forge", from_conda=True)
    return _two_or_more([replace(point, source=None, known=None) for point in found])


def _is_git(ends: Ends) -> bool:
    return any(end and end.startswith("git+") for end in ends)


def _two_or_more(points: list[SearchPoint]) -> list[SearchPoint]:
    if len(points) < 2:
        raise UsageError(f"the ends of the search are both {points[0].label}: give --from and --to")
    return points


def _releases(
    package: str, ends: Ends, builds: Sequence[Build], index: str, from_conda: bool
) -> list[SearchPoint]:
    by_version: dict[Version, list[Build]] = {}
    for build in builds:
        if version := as_version(build.version):
            by_version.setdefault(version, []).append(build)
    if not by_version:
        raise UsageError(f"{index} has no package {package}, or does not let you read it")
    final = sorted(version for version in by_version if not version.is_prerelease)
    newest = max([v for v in final if not all(b.yanked for b in by_version[v])] or by_version)

    def end(text: str) -> Version:
        version = newest if text.lower() == LATEST else as_version(text)
        if version is None:
            raise UsageError(
                f"{str(secret.in_url(text))!r} is not a release, `latest` or git+URL@REF"
            )
        if version not in by_version:
            near = [*[v for v in final if v < version][-1:], *[v for v in final if v > version][:1]]
            raise UsageError(
                f"{index} has no {package} {text}; the nearest: {', '.join(map(str, near))}"
            )
        return version

    def point(version: Version) -> SearchPoint:
        files = by_version[version]
        name = files[0].version
        return SearchPoint(
            name=name,
            label=name + (" (yanked)" if all(file.yanked for file in files) else ""),
            source=Release(version=name, conda=from_conda),
            known=_needs(files, is_old=version < newest),
        )

    last = end(ends[1])
    if ends[0] is not None:
        low, high = sorted([end(ends[0]), last])
        return list(map(point, sorted({low, high, *(v for v in final if low < v < high)})))
    # Unasked, nothing is built from source that has been published ready-made.
    earlier = [version for version in final if version < last]
    ready = [v for v in earlier if any(file.compiled and file.pythons for file in by_version[v])]
    points = [point(version) for version in (*(ready or earlier), last)]
    return points[series_starts(points)[-1] :]


def _needs(files: Sequence[Build], is_old: bool) -> Needs:
    usable = [file for file in files if file.compiled and file.pythons] or files
    day = max((file.uploaded for file in usable if file.uploaded), default=None) if is_old else None
    pythons = [python for python in PYTHONS if any(python in file.pythons for file in usable)]
    return Needs(pythons=_in_use(pythons, day), day=day)


def _commits(*ends: str) -> list[SearchPoint]:
    """One end may be a bare ref of the other's repository."""
    given = [parse_source(end, Path.cwd()) for end in ends if end.startswith("git+")]
    refs = [source for source in given if isinstance(source, GitRef)]
    url = refs[0].url
    if refs[-1].url != url:
        raise UsageError("--from and --to must name the same repository")
    names = [ref.ref for ref in refs] + [end for end in ends if not end.startswith("git+")]
    try:
        line = commits.line_between(
            url, *(commits.commit_of(GitRef(url=url, ref=ref)) for ref in names)
        )
    except store.Unreachable:
        raise
    except BuildError as error:
        raise UsageError(str(error)) from error
    if not line:
        raise UsageError(f"neither of {' and '.join(names)} is an ancestor of the other")
    return [
        SearchPoint(
            name=commit, label=f"{commit[:12]} ({subject})", source=GitRef(url=url, ref=commit)
        )
        for commit, subject in line
    ]
