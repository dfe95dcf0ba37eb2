"""The one matcher, for `exclude`, `known-leaks`, `--only` and `--require`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self, assert_never

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from leakmatrix.errors import UsageError
from leakmatrix.matrix.keys import FILTERS
from leakmatrix.matrix.spelling import hint, public, quoted
from leakmatrix.matrix.versions import LATEST, as_version
from leakmatrix.model.axes import AXES, BETWEEN_REQUIREMENTS, Axes, Form
from leakmatrix.model.names import spelled

_ABSENT = ("none", "null", "~")
_OPERATORS = ("<", ">", "==", "!=", "~=")
_NEWEST = Version("999999999")


@dataclass(frozen=True)
class Filter:
    """Matches a cell if, on every axis named, one of that axis's patterns does."""

    patterns: Mapping[str, tuple[str, ...]]
    scenarios: tuple[str, ...] = ()  # patterns that narrow what runs in each cell

    @classmethod
    def parse(cls, terms: Iterable[str]) -> Self:
        """From the command line's `AXIS=VALUE`. `version<2025` may leave out the `=`."""
        patterns: dict[str, tuple[str, ...]] = {}
        for term in terms:
            found = re.fullmatch(r"\s*([\w-]+)\s*(?:=(?!=)|(?=[<>!~]|==))(.+)", term, re.DOTALL)
            if not found:
                raise UsageError(f"{quoted(term)} is not of the form AXIS=VALUE")
            axis = found[1].lower()
            if axis not in (*FILTERS, "scenario"):
                raise UsageError(f"{found[1]!r} is not an axis{hint(axis, (*FILTERS, 'scenario'))}")
            patterns[axis] = (*patterns.get(axis, ()), found[2].strip())
        scenarios = patterns.pop("scenario", ())
        return cls({axis: tuple(map(public, each)) for axis, each in patterns.items()}, scenarios)

    def matches(self, axes: Axes) -> bool:
        return all(
            any(value_matches(axis, pattern, _value(axes, axis)) for pattern in patterns)
            for axis, patterns in self.patterns.items()
        )

    def __str__(self) -> str:
        return " and ".join(
            f"{axis}={' or '.join(patterns)}" for axis, patterns in self.patterns.items()
        )


class CellIndex:
    """Cells by their axis values, so that a pattern is tried once for each distinct value."""

    def __init__(self, cells: Iterable[Axes]) -> None:
        self._cells = list(cells)
        self._ids: dict[str, dict[str | None, list[str]]] = {}

    def find(self, wanted: Filter) -> set[str]:
        """The ids of the matching cells. A pattern that matches none is taken for a mistake."""
        by_axis = [
            {cell for pattern in patterns for cell in self._find_pattern(axis, pattern)}
            for axis, patterns in wanted.patterns.items()
        ]
        found = set.intersection(*by_axis) if by_axis else {cell.id for cell in self._cells}
        if not found:
            raise UsageError(f"no cell has {wanted} at once")
        return found

    def _find_pattern(self, axis: str, pattern: str) -> list[str]:
        if axis not in self._ids:
            self._ids[axis] = defaultdict(list)
            for cell in self._cells:
                self._ids[axis][_value(cell, axis)].append(cell.id)
        values = self._ids[axis]
        found = [
            cell
            for value in values
            if value_matches(axis, pattern, value)
            for cell in values[value]
        ]
        if not found:
            spellings = [value or "none" for value in values]
            name = "id" if axis == "cell" else axis
            raise UsageError(f"no cell has the {name} {pattern!r}{hint(pattern, spellings)}")
        return found


def value_matches(axis: str, pattern: str, value: str | None) -> bool:
    pattern = pattern.casefold()
    if value is None:
        return pattern in _ABSENT
    value = value.casefold()
    return spelled(pattern, value) or (axis in AXES and _fits(AXES[axis].form, pattern, value))


def _fits(form: Form, pattern: str, value: str) -> bool:
    match form:
        case "name":
            return False
        case "release":
            return _version_matches(pattern, value)
        case "series":
            # `==590` is exact, so it takes neither 590@580 nor a free-threaded build.
            number = re.split(r"@|t$", value)[0]
            if pattern.endswith("t") and value.endswith("t"):
                return number.startswith(f"{pattern[:-1]}.")
            if pattern.startswith("=="):
                return pattern[2:].strip() == value or _version_matches(pattern, value)
            if value.endswith("t") and not pattern.startswith(_OPERATORS):
                return False
            return number.startswith(f"{pattern}.") or _version_matches(pattern, number)
        case "pinned":
            wanted, _, pins = pattern.partition("@")
            name, _, pin = value.partition("@")
            return spelled(wanted, name) and (not pins or _version_matches(pins, pin or LATEST))
        case "requirements":
            return any(_requires(pattern, each) for each in value.split(BETWEEN_REQUIREMENTS))
    assert_never(form)


def _requires(pattern: str, requirement: str) -> bool:
    name, _, version = requirement.partition("==")
    versions = re.sub(rf"^{re.escape(name)}\s*(?=[<>=!~]|$)", "", pattern)
    return not versions or spelled(pattern, requirement) or _version_matches(versions, version)


def _value(axes: Axes, axis: str) -> str | None:
    value: str | None = getattr(axes, "id" if axis == "cell" else axis)
    return value


def _version_matches(pattern: str, value: str) -> bool:
    if spelled(pattern, value):
        return True
    wanted, version = _range(pattern), _version(value)
    if wanted is None or version is None:
        return False
    return wanted.contains(version, prereleases=True)


@cache
def _version(value: str) -> Version | None:
    return _NEWEST if value == LATEST else as_version(value)


@cache
def _range(pattern: str) -> SpecifierSet | None:
    if not pattern.startswith(_OPERATORS):
        return SpecifierSet(f"=={version}") if (version := as_version(pattern)) else None
    try:
        return SpecifierSet(pattern)
    except InvalidSpecifier:
        return None
