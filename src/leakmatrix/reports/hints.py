"""The commands that rerun, explain and bisect a result."""

import shlex
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, pairwise
from pathlib import Path

from leakmatrix.model.axes import AXES, Axes
from leakmatrix.reports.severity import severity
from leakmatrix.results import seen
from leakmatrix.results.store import NO_MATRIX, USUAL_MATRIX, WHOLE_CELL, CellResult
from leakmatrix.results.table import Column, Entry, natural, release
from leakmatrix.text import one_line

# The options of `run` that choose an environment, and those that stand for a matrix.
ENVIRONMENT = ("--image", "--python", "--locked")
VERSIONS = ("--library", "--versions")
BESIDE = ("--icd", "--python-version", "--with", "--conda-with", "--env", "--gpu")
FLAGS = ("--locked", "--gpu")


class Hints:
    """The commands for a table's results, each worked out once."""

    def __init__(self, columns: Sequence[Column] = ()) -> None:
        self.commands = cache(partial(commands, hints=self))
        # Columns by all their values but the version of one thing that `bisect` can search.
        self._lines = defaultdict(list)
        for column in columns:
            for line, _, version in _lines(column.axes):
                self._lines[line].append((version, column))
        for versions in self._lines.values():
            versions.sort(key=lambda pair: natural(pair[0]))

    def ends(self, leak: Entry) -> tuple[str, str, str] | None:
        """A package, and two of its versions between which a leak may start, jump or stop."""
        lines, worst = list(_lines(leak.result.cell)), severity(leak)

        def is_better(column: Column) -> bool:
            entry = column.entries.get(leak.outcome.scenario)
            other = entry and severity(entry)
            return bool(entry and entry.status == "clean") or bool(
                worst and other and worst.dwarfs(other)
            )

        for line, package, own in lines:
            versions = self._lines.get(line, [])
            place = bisect_left(versions, natural(own), key=lambda pair: natural(pair[0]))
            nearest = chain(reversed(versions[:place]), versions[place:])
            comparable = release if release(own) else _is_ref
            better = (
                v for v, column in nearest if v != own and comparable(v) and is_better(column)
            )
            if (found := next(better, None)) is None:
                continue
            if not release(own):
                return package, found, own if _is_ref(own) else "HEAD"
            return (package, found, own) if natural(found) < natural(own) else (package, own, found)
        return (lines[0][1], *_open_range(lines[0][2])) if lines else None


def _is_ref(version: str) -> bool:
    return version.startswith("git+")


def _open_range(version: str) -> tuple[str, str]:
    """With no clean cell: up to the latest release, or from a start that the reader fills in."""
    if version == seen.LATEST:
        return "OLDER_VERSION", version
    if release(version):
        return version, seen.LATEST
    if _is_ref(version):
        return "OLDER_COMMIT", version
    tree = version.rpartition("[")[0] if version.endswith("]") else version  # without its extras
    return f"git+{tree}@OLDER_COMMIT", "HEAD"


def commands(entry: Entry, hints: Hints | None = None) -> dict[str, str]:
    """By what each does."""
    result, outcome = entry.result, entry.outcome
    if entry.result.foreign:
        return {}
    if not (result.cell.library or result.matrix):  # a watched program is in no matrix
        return {"rerun": one_line(result.command, 2000)} if result.command else {}
    name = outcome.control_of or outcome.scenario
    cell = ["--only", f"cell={result.cell.id}"]
    matrix = [] if result.matrix in ("", USUAL_MATRIX) else ["-f", result.matrix]
    rerun = result.command or shlex.join(["leakmatrix", "run", *matrix, *cell])
    if name != WHOLE_CELL and not entry.is_files_error:
        rerun += " " + shlex.join(["--only", f"scenario={name}"])
    found = {"rerun": rerun}
    if outcome.verdict == "leak" and not entry.is_control:
        target = [outcome.file, "--scenario", name] if outcome.file and "::" not in name else [name]
        where, start = [*matrix, *_options(result.command, ENVIRONMENT), *cell], [*matrix, *cell]
        if result.command.startswith("leakmatrix compare "):  # which builds on top of these
            given = _options(result.command, ("--image", "--python"))
            where, start = where + ["--overlay"] * bool(given), start + given
        if result.matrix == NO_MATRIX:
            target = target[:1] if Path(outcome.file).stem == name else target
            where = _options(result.command, (*ENVIRONMENT, *VERSIONS, *BESIDE))
            start = _options(result.command, BESIDE)
        found["explain"] = shlex.join(["leakmatrix", "explain", *target, *where])
        if ends := (hints or Hints()).ends(entry):
            between = ["--library", ends[0], "--from", ends[1], "--to", ends[2]]
            if result.matrix == NO_MATRIX:
                between = _with_library(result, between)
            found["bisect"] = shlex.join(["leakmatrix", "bisect", *target, *start, *between])
    return {what: one_line(command, 2000) for what, command in found.items()}


def _with_library(result: CellResult, between: list[str]) -> list[str]:
    """With no matrix, only the run's options tell where its library comes from."""
    typed, cell = "".join(_options(result.command, ["--library"])[1:]), result.cell
    if between[1] == cell.library:
        return [between[0], typed, *between[2:]]
    pin = f"=={cell.version}" if release(cell.version or "") else ""  # the search is along the ICD
    option = "--conda-with" if typed.startswith("conda:") else "--with"
    return [option, f"{cell.library}{pin}", *between] if typed else between


def _options(command: str, wanted: Sequence[str]) -> list[str]:
    """Those of a run's options, with their values."""
    try:
        words = shlex.split(command)
    except ValueError:  # the result file was edited
        return []
    pairs = (pair for pair in pairwise([*words, ""]) if pair[0] in wanted)
    return [word for pair in pairs for word in (pair[:1] if pair[0] in FLAGS else pair)]


def _lines(cell: Axes) -> Iterator[tuple[object, str, str]]:
    """For the library and a pinned ICD: all the cell's other values, its name and its version."""
    values = cell.values()
    for axis, value in values.items():
        name, version = cell.library, value
        if AXES[axis].form == "pinned":
            name, _, version = (value or "").partition("@")
        if name and version and AXES[axis].form in ("release", "pinned"):
            yield tuple((values | {axis: name}).items()), name, version
