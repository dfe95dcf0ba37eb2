"""Which leaks are known, by today's `known-leaks` in the matrix that each result names."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import UsageError
from leakmatrix.folders import is_hidden, is_installed, walk
from leakmatrix.git import project_name, top_of
from leakmatrix.matrix.known import KnownLeak
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.matrix.matcher import value_matches
from leakmatrix.model.axes import Axes
from leakmatrix.model.limits import excess
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count
from leakmatrix.results.status import GRAVITY, MEASURED, status_of
from leakmatrix.results.store import USUAL_MATRIX, WHOLE_CELL, CellResult, Known
from leakmatrix.results.table import Table
from leakmatrix.text import listed

RECORDED = Path("reports/recorded")  # from a matrix's folder

Found = tuple[CellResult, Path | None]  # and the folder from which to seek its matrix


def match(leaks: Iterable[KnownLeak], axes: Axes, outcomes: Iterable[Outcome]) -> dict[str, Known]:
    """By scenario, an entry that covers its findings, or else the first that names it."""
    here = [leak for leak in leaks if leak.cells.matches(axes)]
    known = {}
    for outcome in outcomes:
        judged = [
            Known(
                link=k.link,
                report=k.report,
                exceeded=excess(outcome.findings, k.up_to),
                up_to=dict(k.up_to),
            )
            for k in here
            if any(value_matches("scenario", name, outcome.scenario) for name in k.scenarios)
        ]
        if judged and outcome.control_of is None and outcome.scenario != WHOLE_CELL:
            known[outcome.scenario] = min(judged, key=lambda k: (bool(k.exceeded), bool(k.up_to)))
    return known


def judge(
    found: Sequence[Found], named: Sequence[Matrix] = ()
) -> tuple[list[CellResult], list[Matrix]]:
    """Decide anew which leaks are known. Also gives the matrices that decided.

    Only a result's own matrix can make a leak known. Any other can only make it new.
    """
    files = _Files(named)
    judges = [([], []) if result.foreign else files.judges(result, at) for result, at in found]
    projects = _project_names({own[0].parent for own, _ in judges if len(own) == 1})
    judged, disputes = [], defaultdict(set)
    for (result, _), (own, others) in zip(found, judges, strict=True):
        decisions = {str(file): files.decision(file, result) for file in (*own, *others)}
        if not own:
            decisions["the run itself"] = result.known
        entries, agreed = _gravest(result, list(decisions.values()))
        if not agreed:
            disputes[listed(list(decisions))].add(result.cell.id)
        if len(own) == 1:  # the matrix is a part of the result's key
            project = projects[own[0].parent] or result.project
            result = replace(result, matrix=own[0].name, project=project)
        judged.append(replace(result, known=entries))
    for names, cells in sorted(disputes.items()):
        console.warn(
            f"{names} disagree on the known leaks of {listed(sorted(cells))}, so the gravest "
            "decision counts. To settle it for a result, name its own matrix with -f"
        )
    used = {file for own, others in judges for file in (*own, *others)}
    order = sorted(used, key=lambda file: (file.parent, file.name != USUAL_MATRIX, file))
    return judged, list(map(files.matrix, order))


def _gravest(
    result: CellResult, decisions: Sequence[Mapping[str, Known]]
) -> tuple[dict[str, Known], bool]:
    """By scenario, the entry that excuses the least. Also says whether all excuse the same."""
    entries, agreed = {}, True
    for outcome in result.outcomes:
        options = [decision.get(outcome.scenario) for decision in decisions]
        if not any(options):
            continue
        gravity = [GRAVITY[status_of(outcome, option)] for option in options]
        agreed &= len(set(gravity)) == 1
        if entry := options[gravity.index(max(gravity))]:
            entries[outcome.scenario] = entry
    return entries, agreed


def _project_names(folders: Collection[Path]) -> dict[Path, str]:
    """Names that differ, also for folders of several repositories or of none."""
    names = {folder: project_name(folder) for folder in folders}
    if len(set(names.values())) == len(names):
        return names
    common = os.path.commonpath(list(folders))
    return {folder: folder.relative_to(common).as_posix() for folder in folders}


class _Files:
    """The matrix files of one report. Thousands of results share a few, so each is read once."""

    def __init__(self, named: Sequence[Matrix]) -> None:
        self._named = {matrix.path: matrix for matrix in named}
        self.matrix, self._locate = cache(self._load), cache(self._located)
        self._cells = cache(lambda file: {c.axes.id: c.axes for c in self.matrix(file).cells})

    def judges(self, result: CellResult, folder: Path | None) -> tuple[list[Path], list[Path]]:
        """The files that a result may be of, and others that were pointed to and have its cell."""
        name, project = Path(result.matrix or USUAL_MATRIX).name, result.project

        def has_library(file: Path) -> bool:
            return any(axes.library == result.cell.library for axes in self._cells(file).values())

        def fits(file: Path) -> bool:
            theirs = project_name(file.parent)
            return file.name == name and (theirs == project or not (theirs and project))

        located = self._locate(folder, project, name) if folder else []
        chosen = [file for file in self._named if (file in located if located else fits(file))]
        if own := list(filter(has_library, chosen)):
            return own, []
        own, others = list(filter(has_library, located)), list(self._named)
        if folder and not own:
            here = (project and top_of(Path.cwd())) or Path.cwd()
            others += filter(os.path.isfile, [here / project / name])
        return own, [file for file in others if result.cell.id in self._cells(file)]

    def _located(self, folder: Path, project: str, name: str) -> list[Path]:
        top = top_of(folder)
        if project and top and os.path.isfile(top / project / name):
            return [top / project / name]
        above = [each for each in (folder, *folder.parents) if each.is_relative_to(top or each)]
        home = next((each for each in above if os.path.isfile(each / name)), None)
        if home and folder.is_relative_to(home / RECORDED):
            return [home / name]
        if project or home is None:
            return []
        # Outside a repository a result cannot name its folder, which may also be one below.
        found = [home / name]
        for file in walk(home, lambda each: is_hidden(each) or is_installed(each), strict=False):
            with suppress(UsageError):
                found += [file] if file.name == name and file != found[0] and load(file) else []
        return found

    def decision(self, file: Path, result: CellResult) -> dict[str, Known]:
        # The matrix may have gained an axis since, and may have changed the others.
        today = self._cells(file).get(result.cell.id, result.cell)
        own = {name: value for name, value in result.cell.values().items() if value}
        return match(self.matrix(file).known_leaks, replace(today, **own), result.outcomes)

    def _load(self, file: Path) -> Matrix:
        try:
            return self._named.get(file) or load(file)
        except UsageError as error:
            raise UsageError(
                f"{error}\nThis matrix decides which leaks are known: correct it, then try again"
            ) from error


def libraries_in_order(matrices: Sequence[Matrix]) -> list[str | None]:
    """As the first matrix lists them. Another's own follow those that they follow there."""
    order: list[str | None] = []
    for matrix in matrices:
        place = 0
        for library in dict.fromkeys(cell.axes.library for cell in matrix.cells):
            if library not in order:
                order.insert(place, library)
            place = max(place, order.index(library) + 1)
    return order


def unused_entries(matrix: Matrix, table: Table) -> Iterator[str]:
    """The names under `known-leaks` that no scenario has, where every library was looked at."""
    own = {cell.axes.id: cell.axes for cell in matrix.cells}
    whole = [
        column
        for column in table.columns
        if column.axes.id in own and column.counts.keys() & MEASURED
        if WHOLE_CELL not in column.entries
        if not any(entry.is_files_error for entry in column.entries.values())
        if not all(result.narrowed for result in column.results)
    ]
    for number, entry in enumerate(matrix.known_leaks, start=1):
        columns = [column for column in whole if entry.cells.matches(own[column.axes.id])]
        libraries = {axes.library for axes in own.values() if entry.cells.matches(axes)}
        if not columns or libraries - {column.axes.library for column in columns}:
            continue
        names = {name for c in columns for name, e in c.entries.items() if not e.is_control}
        for pattern in entry.scenarios:
            if not any(value_matches("scenario", pattern, name) for name in names):
                yield (
                    f"{matrix.path.name}, entry {number} of known-leaks: no scenario is named "
                    f"{pattern!r} in the {count(len(columns), 'cell')} measured for it"
                )
