"""The commands that rerun, explain and bisect a result."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from leakmatrix.model.axes import AXES, Axes
from leakmatrix.results import seen
from leakmatrix.results.store import NO_MATRIX, USUAL_MATRIX, WHOLE_CELL
from leakmatrix.results.table import Column, Entry, natural, release
from leakmatrix.text import one_line

# The options of `run` that choose an environment, and those that stand for a matrix.
ENVIRONMENT = ("--image", "--python", "--locked")
VERSIONS = ("--library", "--versions")
BESIDE = ("--icd", "--python-version", "--with", "--conda-with", "--env", "--gpu")
FLAGS = ("--locked", "--gpu")


class Neighbours:
    """Columns by all their values but the version of one thing that `bisect` can search."""

    def __init__(self, columns: Sequence[Column] = ()) -> None:
        self._lines = defaultdict(list)
        for column in columns:
            for line, _, version in _lines(column.axes):
                self._lines[line].append((version, column))
        for versions in self._lines.values():
            versions.sort(key=lambda pair: natural(pair[0]))

    def ends(self, cell: Axes, scenario: str) -> tuple[str, str, str] | None:
        """A package, and two of its versions between which a leak may start or stop."""
        lines = list(_lines(cell))
        for line, package, own in lines:
            clean = [
                version
                for version, column in self._lines.get(line, ())
                if (entry := column.entries.get(scenario)) and entry.status == "clean"
                if version != own and (release(version) if release(own) else _is_ref(version))
            ]
            if clean and not release(own):
                return package, clean[-1], own if _is_ref(own) else "HEAD"
            if before := [version for version in clean if natural(version) < natural(own)]:
                return package, before[-1], own
            if clean:
                return package, own, clean[0]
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


def commands(entry: Entry, neighbours: Neighbours | None = None) -> dict[str, str]:
    """By what each does."""
    result, outcome = entry.result, entry.outcome
    if entry.result.foreign:
        return {}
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
        if result.matrix == NO_MATRIX:
            where = _options(result.command, (*ENVIRONMENT, *VERSIONS, *BESIDE))
            start = _options(result.command, BESIDE)
        found["explain"] = shlex.join(["leakmatrix", "explain", *target, *where])
        if ends := (neighbours or Neighbours()).ends(result.cell, name):
            between = ["--library", ends[0], "--from", ends[1], "--to", ends[2]]
            found["bisect"] = shlex.join(["leakmatrix", "bisect", *target, *start, *between])
    return {what: one_line(command, 2000) for what, command in found.items()}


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
