"""The ways in which cells differ, for blame and headings: each axis, split as its form allows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, assert_never

from leakmatrix.hardware import VENDORS
from leakmatrix.matrix.icds import built_in
from leakmatrix.matrix.matcher import value_matches
from leakmatrix.model.axes import AXES, BETWEEN_REQUIREMENTS, Axis
from leakmatrix.results import seen
from leakmatrix.results.table import Column

GRID_AXIS = next(iter(AXES))  # each of its values has a table of its own


class Dimension(NamedTuple):
    name: str
    axis: str | None = None  # None for what only the inside of a cell shows
    prefix: str = ""  # before a value, in a sentence
    word: str = "on"  # a leak is `on` a version, and `with` a dependency
    ordered: bool = False

    @property
    def form(self) -> str | None:
        return AXES[self.axis].form if self.axis else None


Point = dict[Dimension, str]  # a cell's value in each dimension that it has

CARD = Dimension(seen.CARD)
_ARCHITECTURE = Dimension(seen.ARCHITECTURE)
_CPU, _GPU = "CPU", "GPU"
_PLATFORMS = {"nvidia": "CUDA", "amd": "ROCm"}  # what runs on a vendor's card, if not OpenCL


def points(columns: Sequence[Column], *, exact: bool = False) -> dict[Column, Point]:
    """Where each column stands. What the matrix leaves open is cut to a series, unless `exact`."""
    found: list[Point] = [{} for _ in columns]
    for name, axis in AXES.items():
        if name == GRID_AXIS:
            continue
        packaged = any(_is_packaged(column, name) for column in columns)
        for point, column in zip(found, columns, strict=True):
            if packaged:
                point.update(_two_drivers(column, name, exact))
            else:
                point.update(_split(column, name, axis, exact))
    for point, column in zip(found, columns, strict=True):
        point.update(
            (d, column.seen[d.name]) for d in (CARD, _ARCHITECTURE) if d.name in column.seen
        )
    return dict(zip(columns, found, strict=True))


def in_order(found: Iterable[Point]) -> list[Dimension]:
    """Every dimension of some points, in the order of the axes."""
    places = {name: place for place, name in enumerate([*AXES, None])}
    return sorted(dict.fromkeys(d for point in found for d in point), key=lambda d: places[d.axis])


def spell(dimension: Dimension, value: str) -> str:
    """A value as a reader knows it, less its prefix."""
    if dimension == CARD:
        vendor, _, model = value.partition(" ")
        return model if model and vendor.lower() in VENDORS else value
    return value


def is_icd(dimension: Dimension, value: str) -> bool:
    pinned = dimension.form == "pinned" and not dimension.ordered
    return pinned and value not in (_CPU, _GPU, *_PLATFORMS.values())


def back_end(column: Column) -> str:
    """Its ICD, or what it runs on if it has no OpenCL, or "" if the matrix does not say."""
    icd = (column.axes.icd or "").partition("@")[0]
    if icd not in built_in() or built_in()[icd].library:
        return icd
    if column.axes.driver:  # the axis is of NVIDIA's drivers
        return _PLATFORMS["nvidia"]
    return _PLATFORMS.get(column.card.split()[0].lower(), _GPU) if column.card else _CPU


def series_of(column: Column, axis: str, *, exact: bool = False) -> str | None:
    """A cell's value on an axis of series, from the matrix or else from inside."""
    spelled: str | None = getattr(column.axes, axis)
    return spelled if "@" in (spelled or "") else _series(spelled, _inside(column, axis), exact)


def spellings(column: Column, axis: str) -> list[str]:
    """The plain filters, in lower case, that take a cell as the matrix names it or as it was."""
    values: list[str | None] = [getattr(column.axes, axis)]
    if AXES[axis].form == "series":
        values = [series_of(column, axis), series_of(column, axis, exact=True)]
        if "@" in (values[0] or "") and (user := column.seen.get(seen.USER_DRIVER)):
            values.append(user)
    return sorted({text for value in values for text in _spellings(axis, value)})


@cache
def _spellings(axis: str, value: str | None) -> frozenset[str]:
    """The pieces of a value that the matcher of `--only` accepts for it."""
    whole = (value or "none").lower()
    parts = {whole, *whole.split(BETWEEN_REQUIREMENTS)}
    parts |= {part.partition("==")[2] for part in parts}
    starts = {part[: end.start()] for part in parts for end in re.finditer(r"[.@=]|$", part)}
    pieces = {start + suffix for start in starts if start for suffix in ("", "t")}
    return frozenset(piece for piece in pieces if value_matches(axis, piece, value))


def _split(column: Column, name: str, axis: Axis, exact: bool) -> Iterator[tuple[Dimension, str]]:
    value: str | None = getattr(column.axes, name)
    became = [result.resolved.get(name) for result in column.results]
    if axis.form == "series":
        if value := series_of(column, name, exact=exact):
            yield Dimension(axis.label, name, f"{axis.label} ", ordered=True), value
        return
    if not value:
        return
    match axis.form:
        case "name":
            yield Dimension(axis.label, name, f"{axis.label} ", "with"), value
        case "release":
            value = "working tree" if value == "." else value
            yield Dimension(axis.label, name, ordered=True), _with(value, became)
        case "requirements":
            for package, version in seen.requirements(value).items():
                dimension = Dimension(f"{package} version", name, word="with", ordered=True)
                yield dimension, _with(f"{package}=={version}", [column.seen.get(package)])
        case "pinned":
            icd, _, pin = value.partition("@")
            yield Dimension(axis.label, name), back_end(column)
            if pin := pin or next(filter(None, became), ""):
                product = row.product if (row := built_in().get(icd)) else icd
                yield Dimension(f"{product} version", name, f"{product} ", ordered=True), pin
        case _:
            assert_never(axis.form)


def _with(value: str, became: Sequence[str | None]) -> str:
    """`latest (2.9.1)`."""
    others = dict.fromkeys(text for text in became if text and text != value)
    return f"{value} ({', '.join(others)})" if others else value


def _inside(column: Column, axis: str) -> str | None:
    """An axis may share its name with a field of Identity, which then says what it really was."""
    return column.seen.get(seen.LABELS.get(axis, ""))


def _series(spelled: str | None, inside: str | None, exact: bool) -> str | None:
    if exact or not (spelled or inside):
        return inside or spelled
    return spelled or re.sub(r"^(\d+\.\d+)[\d.]*", r"\1", inside or "")


def _is_packaged(column: Column, axis: str) -> bool:
    """Whether this axis is the driver's, and the cell's two drivers are of different versions."""
    if AXES[axis].form != "series":
        return False
    kernel, user = column.seen.get(seen.KERNEL_MODULE), column.seen.get(seen.USER_DRIVER)
    differ = user not in (None, kernel) and kernel is not None and _inside(column, axis) == kernel
    return differ or "@" in (getattr(column.axes, axis) or "")


def _two_drivers(column: Column, axis: str, exact: bool) -> Iterator[tuple[Dimension, str]]:
    user, at, host = (getattr(column.axes, axis) or "").partition("@")
    kernel = column.seen.get(seen.KERNEL_MODULE)
    inside = column.seen.get(seen.USER_DRIVER) or (None if at else kernel)
    for label, value in (
        (seen.USER_DRIVER, _series(user, inside, exact)),
        (seen.KERNEL_MODULE, _series(host or user, kernel, exact)),
    ):
        if value:
            yield Dimension(label, axis, f"{label} ", ordered=True), value
