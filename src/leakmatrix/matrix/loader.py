"""matrix.yaml -> Matrix. docs/matrix.md describes the keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix import icds, values
from leakmatrix.matrix.cells import Cell, Driver
from leakmatrix.matrix.document import Node, read_document
from leakmatrix.matrix.known import KnownLeak
from leakmatrix.matrix.libraries import INHERITED, MAX_CELLS, Library, Project, distinct
from leakmatrix.matrix.matcher import FILTERS, Filter, Index
from leakmatrix.matrix.quantities import parse_number, parse_size
from leakmatrix.matrix.scenario_names import names_in
from leakmatrix.matrix.spelling import nearest
from leakmatrix.model.meters import METERS, unit_of

KEYS = ("libraries", "drivers", "exclude", "known-leaks", "base-image", *INHERITED)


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
    path = Path(path)
    root = read_document(path)
    if root.null:
        raise UsageError(f"{path} is empty; `leakmatrix init` writes an example")
    top = root.fields(KEYS, ignore=("x-", "."))
    absent = Node(root.place, "", null=True)
    drivers = _drivers(top.get("drivers", absent))
    base = path.parent.resolve()
    project = Project(base=base, top=top, drivers=drivers, icds=icds.of_project(base))
    libraries = _libraries(top.get("libraries", absent), project)
    cells = _cells(libraries)

    index, names = Index(cell.axes for cell in cells.values()), cache(_names_under)
    excluded: set[str] = set()
    for entry in top.get("exclude", absent).items():
        if not entry.pairs():
            raise entry.error("an entry with no axis would exclude every cell")
        excluded |= _find(entry, entry.fields(FILTERS), index)[1]
        if len(excluded) == len(cells):
            raise entry.error("with this entry, `exclude` leaves no cell")
    return Matrix(
        path=base / path.name,
        cells=tuple(cell for cell in cells.values() if cell.axes.id not in excluded),
        base_image=top["base-image"].read(values.image) if "base-image" in top else None,
        known_leaks=tuple(
            _known(entry, index, cells, names) for entry in top.get("known-leaks", absent).items()
        ),
        sections={each.name: each.section for _, each in libraries if each.section},
    )


def _drivers(node: Node) -> tuple[Driver, ...]:
    """A mapping from version to details, or just a list of versions."""
    entries = []
    for item in node.items():
        no_details = [(item, Node(item.place, {}))]
        for key, body in item.pairs() if isinstance(item.value, dict) else no_details:
            fields = body.fields(("runs-on", "gpu"))
            labels = fields["runs-on"].items() if "runs-on" in fields else []
            version, host = key.read(values.driver)
            driver = Driver(
                version=version,
                host=host,
                gpu=fields["gpu"].text() if "gpu" in fields else None,
                runs_on=tuple(label.text() for label in labels),
            )
            entries.append((key, driver.spelling, driver))
    drivers = distinct(entries).values()
    hosts = [driver for driver in drivers if not driver.host]
    return tuple(_on_host(driver, hosts) for driver in drivers)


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


def _libraries(node: Node, project: Project) -> list[tuple[Node, Library]]:
    if not node.pairs():
        raise node.error("a matrix needs at least one entry under `libraries`")
    entries = distinct((key, key.text(), (key, body)) for key, body in node.pairs()).values()
    libraries, count = [], 0
    for key, body in entries:
        library = Library.read(key, body, project)
        libraries.append((key, library))
        if (count := count + library.count()) > MAX_CELLS:
            raise key.error(f"this makes {count:,} cells, more than the limit of {MAX_CELLS:,}")
    return libraries


def _cells(libraries: list[tuple[Node, Library]]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for key, library in libraries:
        for cell in library.cells():
            if cells.setdefault(cell.axes.id, cell) is not cell:
                raise key.error(f"two cells would have the id {cell.axes.id}; rename one")
    return cells


def _find(entry: Node, fields: Mapping[str, Node], index: Index) -> tuple[Filter, set[str]]:
    patterns = {axis: _patterns(fields[axis]) for axis in FILTERS if axis in fields}
    for axis, texts in patterns.items():
        with fields[axis].blamed():
            index.find(Filter({axis: texts}))
    with entry.blamed():
        return Filter(patterns), index.find(Filter(patterns))


def _patterns(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, list) and not node.items():
        raise node.error("this list is empty")
    return tuple(item.text() for item in node.items() or [node])


def _known(
    entry: Node, index: Index, cells: Mapping[str, Cell], names: Callable[[Path], set[str]]
) -> KnownLeak:
    fields = entry.fields(("scenario", *FILTERS, "link", "up-to"))
    if not fields.keys() - {"link", "up-to"}:
        raise entry.error("a known leak needs a `scenario` or an axis")
    budgets = fields["up-to"].fields(METERS) if "up-to" in fields else {}
    if "up-to" in fields and not budgets:
        raise fields["up-to"].error("`up-to` is empty; write it like {heap: 3 MiB}")
    wanted, ids = _find(entry, fields, index)
    scenarios = _patterns(fields["scenario"]) if "scenario" in fields else KnownLeak.scenarios
    paths = {path for cell in ids for path in cells[cell].scenarios}
    for name in (name for name in scenarios if "*" not in name):
        close = nearest(name, sorted(set().union(*map(names, paths))), cutoff=0.8)
        if close and close.casefold() != name.casefold():
            advice = f"did you mean {close!r}?"
            raise fields["scenario"].error(f"these cells have no scenario {name!r}; {advice}")
    return KnownLeak(
        cells=wanted,
        scenarios=scenarios,
        link=fields["link"].read(values.link) if "link" in fields else None,
        up_to={
            meter: budgets[meter].read(parse_size if unit_of(meter) == "bytes" else parse_number)
            for meter in METERS
            if meter in budgets
        },
    )


def _names_under(path: Path) -> set[str]:
    return set().union(*map(names_in, path.rglob("*.py") if path.is_dir() else [path]))
