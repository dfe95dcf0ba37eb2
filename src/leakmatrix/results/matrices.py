"""The matrices at hand when reporting: today's `known-leaks`, and the order of the libraries."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import UsageError
from leakmatrix.folders import is_hidden, is_installed, walk
from leakmatrix.matrix import known
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.matrix.matcher import value_matches
from leakmatrix.matrix.paths import git_top, project_name
from leakmatrix.model.axes import Axes
from leakmatrix.model.units import count
from leakmatrix.results.status import GRAVITY, MEASURED, status_of
from leakmatrix.results.store import WHOLE_CELL, CellResult, Known
from leakmatrix.results.table import Run, Table
from leakmatrix.text import listed

USUAL_NAME = "matrix.yaml"
_LIKELY_NAME = "matrix*.y*ml"
RECORDED = Path("reports/recorded")  # from a matrix's folder


def judge(
    runs: Mapping[Run, Path | None], named: Sequence[Matrix] = ()
) -> tuple[list[Run], list[Matrix]]:
    """Decide anew which leaks are known. Also gives the matrices that decided.

    A run's matrix is sought among those `named`, and from its folder if it is given one. Cell ids
    repeat between matrices, so one that may be another's can make a leak new, but never known.
    """
    files = _Files(named)
    origins = {run: files.origin(run.result, at) for run, at in runs.items() if not run.foreign}
    projects = _project_names({o.own[0].parent for o in origins.values() if len(o.own) == 1})
    judged, disputes = {}, defaultdict(set)
    for run, origin in origins.items():
        result = run.result
        decisions = {str(file): files.decision(file, result) for file in origin.files}
        if not origin.own:
            decisions["the run itself"] = result.known
        entries, agreed = _gravest(result, list(decisions.values()))
        if not agreed:
            disputes[listed(list(decisions))].add(result.cell.id)
        if len(origin.own) == 1:  # results merge by their matrix, and an older one says less of it
            [file] = origin.own
            project = projects[file.parent] or result.project
            result = replace(result, matrix=file.name, project=project)
        judged[run] = replace(run, result=replace(result, known=entries))
    for judges, cells in sorted(disputes.items()):
        console.warn(
            f"{judges} disagree on the known leaks of {listed(sorted(cells))}, so the gravest "
            "decision stands. To settle it for a result, name its own matrix with -f"
        )
    used = {file for origin in origins.values() for file in origin.files}
    order = sorted(used, key=lambda file: (file.parent, file.name != USUAL_NAME, file))
    return [judged.get(run, run) for run in runs], [files.matrix(file) for file in order]


def judge_beside(
    results: Sequence[CellResult], project: Path | None
) -> tuple[list[Run], list[Matrix]]:
    """As `judge`, for what was recorded in the folder `project` and is only to be shown."""
    return judge({Run(result=r, beside=True): project and project / RECORDED for r in results})


def _gravest(
    result: CellResult, decisions: Sequence[Mapping[str, Known]]
) -> tuple[dict[str, Known], bool]:
    """By scenario, the entry that excuses the least. Also says whether all excuse the same."""
    entries, agreed = {}, True
    for outcome in result.outcomes:
        options = [decision.get(outcome.scenario) for decision in decisions]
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


@dataclass(frozen=True, kw_only=True)
class _Origin:
    own: Sequence[Path] = ()  # the result came from one of these matrix files
    others: Sequence[Path] = ()  # these have its cell too

    @property
    def files(self) -> list[Path]:
        return [*self.own, *self.others]


class _Files:
    """The matrix files of one report. Thousands of results share a few, so each is read once."""

    def __init__(self, named: Sequence[Matrix]) -> None:
        self._named = {matrix.path: matrix for matrix in named}
        self._load, self._cells = cache(self._read), cache(self._cells_of)
        self._in, self._below = cache(_files_in), cache(_files_below)

    def origin(self, result: CellResult, folder: Path | None) -> _Origin:
        name = Path(result.matrix).name
        home, certain = self._home(result, folder) if folder else (None, False)

        def fits(file: Path) -> bool:
            project = project_name(file.parent)
            same_project = not (project and result.project) or project == result.project
            return name in ("", file.name) and (file.parent == home if certain else same_project)

        given = self._holders(self._named, result)
        if own := list(filter(fits, given)):
            return _Origin(own=own)
        alike = self._in(home, name) if home else []
        # A broken file has no cells to go by. If it may be the one, `matrix` raises its error.
        found = self._holders(alike, result) or [file for file in alike if not self._cells(file)]
        if found and certain:
            return _Origin(own=found, others=given)
        if home and not found:  # the cell has moved to another file
            found = self._holders(self._in(home, ""), result)
        if found or given:
            return _Origin(others=[*found, *given])
        # The cell was dropped, and a named matrix still answers for its library.
        libraries = {f: {axes.library for axes in self._cells(f).values()} for f in self._named}
        return _Origin(
            own=[f for f in libraries if fits(f) and result.cell.library in libraries[f]]
        )

    def _home(self, result: CellResult, folder: Path) -> tuple[Path, bool]:
        """The folder of a result's matrix, and whether that is more than a guess."""
        name, top = Path(result.matrix).name, git_top(folder)
        if top and result.project and self._in(top / result.project, name):
            return top / result.project, True
        for above in (folder, *folder.parents):
            if self._in(above, name):
                if folder.is_relative_to(above / RECORDED):
                    return above, True
                if result.project:
                    return above, False
                named = [file for file in self._named if above in file.parent.parents]
                return above, not self._holders([*named, *self._below(above, name)], result)
            if above == top:
                break
        here = Path.cwd()
        return (top / result.project if result.project and (top := git_top(here)) else here), False

    def decision(self, file: Path, result: CellResult) -> dict[str, Known]:
        # An older result lacks the axes that came later. The matrix may have changed the rest.
        today = self._cells(file).get(result.cell.id, result.cell)
        own = {name: value for name, value in result.cell.values().items() if value}
        return known.match(self.matrix(file).known_leaks, replace(today, **own), result.outcomes)

    def matrix(self, file: Path) -> Matrix:
        if isinstance(loaded := self._load(file), UsageError):
            raise UsageError(
                f"{loaded}\nThis matrix decides which leaks are known: correct it, then try again"
            ) from loaded
        return loaded

    def _holders(self, files: Collection[Path], result: CellResult) -> list[Path]:
        return [file for file in files if result.cell.id in self._cells(file)]

    def _read(self, file: Path) -> Matrix | UsageError:
        try:
            return self._named.get(file) or load(file)
        except UsageError as error:
            return error

    def _cells_of(self, file: Path) -> dict[str, Axes]:
        loaded = self._load(file)
        return {c.axes.id: c.axes for c in loaded.cells} if isinstance(loaded, Matrix) else {}


def _files_in(folder: Path, name: str) -> list[Path]:
    """The file of that name or, with no name, those that are named like a matrix."""
    if not os.path.isdir(folder):
        return []
    return sorted(filter(os.path.isfile, [folder / name] if name else folder.glob(_LIKELY_NAME)))


def _files_below(folder: Path, name: str) -> list[Path]:
    """As `_files_in`, for the folders below one, which may be sub-projects."""
    below = walk(folder, lambda each: is_hidden(each) or is_installed(each), strict=False)
    alike = (each for each in below if (each.name == name if name else each.match(_LIKELY_NAME)))
    return [each for each in alike if each.parent != folder]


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
        if not all(run.result.narrowed for run in column.runs)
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
