"""matrix.yaml -> Matrix. keys.py declares the keys, and docs/matrix.md describes them."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from leakmatrix import secret
from leakmatrix.errors import UsageError
from leakmatrix.matrix import icds, values
from leakmatrix.matrix.cells import Cell, Driver
from leakmatrix.matrix.document import Node, read_document
from leakmatrix.matrix.keys import (
    FILTERS,
    DriverKeys,
    FilterKeys,
    KnownLeakKeys,
    MatrixKeys,
    SharedKeys,
)
from leakmatrix.matrix.known import KnownLeak
from leakmatrix.matrix.libraries import MAX_CELLS, Library, distinct
from leakmatrix.matrix.matcher import CellIndex, Filter
from leakmatrix.matrix.scenario_names import functions_in, names_in
from leakmatrix.matrix.spelling import nearest, public


@dataclass(frozen=True, kw_only=True)
class Matrix:
    path: Path  # absolute
    cells: tuple[Cell, ...]
    base_image: str | None = None
    known_leaks: tuple[KnownLeak, ...] = ()
    locked: bool = True  # whether its lock file applies, if it has one
    sections: Mapping[str, str] = field(default_factory=dict)  # by library, for reports


def load(path: Path | str) -> Matrix:
    """Raises UsageError, with the file and line, for any mistake."""
    root = read_document(Path(path))
    if root.null:
        raise UsageError(f"{path} is empty; `leakmatrix init` writes an example")
    return of(root, Path(path).name)


def of(root: Node, name: str) -> Matrix:
    keys = MatrixKeys(root)
    cells = _cells(keys)
    index, functions = CellIndex(cell.axes for cell in cells.values()), cache(functions_in)
    excluded: set[str] = set()
    for entry in keys.exclude:
        excluded |= _find(entry, index)
        if len(excluded) == len(cells):
            raise entry.node.error("with this entry, `exclude` leaves no cell")
    for leak in keys.known_leaks:
        paths = {path for cell in _find(leak, index) for path in cells[cell].scenarios}
        _check_spelling(leak, paths, functions)
    return Matrix(
        path=root.folder / name,
        cells=tuple(cell for cell in cells.values() if cell.axes.id not in excluded),
        base_image=keys.base_image,
        known_leaks=tuple(
            KnownLeak(
                cells=_filter(leak),
                scenarios=leak.scenario,
                link=leak.link,
                report=leak.report,
                up_to=leak.up_to.given if leak.up_to else {},
            )
            for leak in keys.known_leaks
        ),
        sections={name.text(): own.section for name, own in keys.libraries.items() if own.section},
    )


def _cells(keys: MatrixKeys) -> dict[str, Cell]:
    """By id. They are counted before they are made."""
    known_icds, drivers = icds.of_project(keys.node.folder), _drivers(keys)
    distinct((name, name.text(), None) for name in keys.libraries)
    libraries, count = [], 0
    for name, own in keys.libraries.items():
        own.inherit(keys, SharedKeys)
        libraries.append(Library(name, own, known_icds, drivers))
        if (count := count + libraries[-1].count()) > MAX_CELLS:
            raise name.error(f"this makes {count:,} cells, more than the limit of {MAX_CELLS:,}")
    cells: dict[str, Cell] = {}
    for library in libraries:
        for cell in library.cells():
            if cells.setdefault(cell.axes.id, cell) is not cell:
                raise library.name.error(f"two cells would have the id {cell.axes.id}; rename one")
    return _with_plain_settings(cells, keys.node.folder)


def _with_plain_settings(cells: dict[str, Cell], folder: Path) -> dict[str, Cell]:
    """A value that the matrix publishes anyway, such as a variant's name, is no secret."""
    variables = {pair for cell in cells.values() for pair in cell.env.items()}
    settings = (pair for pair in variables if not secret.names_credential(pair[0]))
    if not (hidden := [pair for pair in settings if isinstance(pair[1], secret.Secret)]):
        return cells
    published = "\0".join(_published(cells.values(), folder))
    plain = {(n, v): secret.reveal(v) for n, v in hidden if secret.reveal(v) in published}
    return {
        key: replace(cell, env={n: plain.get((n, v), v) for n, v in cell.env.items()})
        for key, cell in cells.items()
    }


def _published(cells: Collection[Cell], folder: Path) -> Iterator[str]:
    for cell in cells:
        yield from filter(None, cell.axes.values().values())
        yield from (*map(str, cell.pip), *cell.conda, *(each.name for each in cell.packages))
    for file in {file for cell in cells for file in cell.tests}:
        yield os.path.relpath(file, folder)
    for file in _files_in({path for cell in cells for path in cell.scenarios}):
        yield from (os.path.relpath(file, folder), *functions_in(file))


def _files_in(paths: set[Path]) -> list[Path]:
    return [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]


def _drivers(keys: MatrixKeys) -> list[Driver]:
    entries = []
    for item in keys.drivers:
        details = item if isinstance(item, dict) else {item: DriverKeys(replace(item, value={}))}
        for name, own in details.items():
            version, host = name.read(values.driver)
            driver = Driver(version=version, host=host, gpu=own.gpu, runs_on=own.runs_on)
            entries.append((name, driver.spelling, driver))
    drivers = distinct(entries).values()
    hosts = [driver for driver in drivers if not driver.host]
    return [_on_host(driver, hosts) for driver in drivers]


def _on_host(driver: Driver, hosts: Sequence[Driver]) -> Driver:
    """A packaged driver runs where its host's driver does, unless it says otherwise."""
    fitting = [host for host in hosts if driver.host and _overlap(host.version, driver.host)]
    if not fitting:
        return driver
    host = min(fitting, key=lambda host: host.version != driver.host)
    runs_on = driver.runs_on or host.runs_on
    return replace(driver, gpu=driver.gpu or host.gpu, runs_on=runs_on, runner=host.version)


def _overlap(one: str, other: str) -> bool:
    """Whether one machine's driver can be both, as with 580 and 580.178."""
    return all(a == b for a, b in zip(one.split("."), other.split("."), strict=False))


def _filter(entry: FilterKeys) -> Filter:
    given = entry.given
    return Filter({axis: tuple(map(public, given[axis])) for axis in FILTERS if axis in given})


def _find(entry: FilterKeys, index: CellIndex) -> set[str]:
    """Each axis is tried alone first, so that an error has that axis's line."""
    wanted = _filter(entry)
    for axis, patterns in wanted.patterns.items():
        with entry.nodes[axis].blamed():
            index.find(Filter({axis: patterns}))
    with entry.node.blamed():
        return index.find(wanted)


def _check_spelling(
    leak: KnownLeakKeys, paths: set[Path], functions: Callable[[Path], list[str]]
) -> None:
    """A file may compute its scenarios' names, so only a near miss of a function's is refused."""
    files = _files_in(paths)
    known = sorted({name for file in files for name in (file.stem, *functions(file))})
    for name in (name for name in leak.scenario if "*" not in name):
        close = nearest(name, known, cutoff=0.8)
        missed = close and close.casefold() != name.casefold()
        if missed and not any(name in names_in(file) for file in files):
            message = f"these cells have no scenario {name!r}; did you mean {close!r}?"
            raise leak.nodes["scenario"].error(message)
