"""The stored result of one cell: all that runners write and all that reports know."""

import hashlib
import os
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from leakmatrix import __version__
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome, Proof
from leakmatrix.results import seen, upgrades
from leakmatrix.stored import Format

SUFFIX = ".leakmatrix.json"
MARKER = ".unfinished"  # beside a result: the ids of the runs that began it, the last one last
WHOLE_CELL = "(cell)"  # the scenario name of an outcome that stands for a cell that never ran
USUAL_MATRIX = "matrix.yaml"
NO_MATRIX = "(no matrix)"  # for `run FILE`, whose options made one

# What a report makes of a result. Where a `required` one was not run, it is missing. A `shown` one
# sets neither the exit code nor the history.
Use = Literal["required", "counted", "shown"]


@dataclass(frozen=True, kw_only=True)
class Known:
    """A `known-leaks` entry that matched a scenario, whatever its verdict."""

    link: str | None = None
    report: str = ""  # the title of the public report
    exceeded: str | None = None  # how the leak passed `up-to`, which makes it new again
    up_to: dict[str, float] | None = None  # empty for any size; None if the result does not say


@dataclass(frozen=True, kw_only=True, order=True)
class Foreign:
    """A JUnit file of another tool. In its result `clean` is passed, and `leak` is failed."""

    name: str
    digest: str  # of its cases
    folder: str
    place: str  # a digest of its path


@dataclass(frozen=True, kw_only=True)
class CellResult:
    """An outcome's key is the cell's id, its scenario and `seen`."""

    cell: Axes
    date: datetime
    outcomes: tuple[Outcome, ...]
    known: dict[str, Known] = field(default_factory=dict)  # by scenario
    identity: Identity | None = None
    proofs: tuple[Proof, ...] = ()
    environment: str = ""  # how it was made and where it ran, in words
    commit: str | None = None  # of the matrix project
    recorded: bool = False  # kept from another day or machine; never stands in for a lost job
    command: str = ""  # repeats this cell
    inputs: dict[str, str] = field(default_factory=dict)  # finished file: digest, for resuming
    imports: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that each digest covers
    resolved: dict[str, str] = field(default_factory=dict)  # by axis, what `latest` or a ref became
    matrix: str = ""  # the name of the matrix file
    project: str = ""  # that file's folder, from the top of its git repository if it is in one
    run: str = ""  # the id of the one `leakmatrix run` that wrote it
    pipeline: str | None = None  # shared by all the jobs of one CI run
    narrowed: str = ""  # the options that left scenarios out; it then vouches for no others
    use: Use = "counted"
    foreign: Foreign | None = None
    release: str = __version__  # of leakmatrix, which measured it

    def __post_init__(self) -> None:
        if not MINYEAR < self.date.year < MAXYEAR:  # else it may have no time in UTC
            raise ValueError(f"its date, {self.date}, is out of range")

    @cached_property
    def seen(self) -> dict[str, str]:
        """The setting that it really ran in."""
        matrix = self.matrix and Path(self.project, self.matrix).as_posix()
        return seen.facts(self.cell, self.identity or Identity(), self.resolved, matrix)

    @property
    def card(self) -> str | None:
        return self.seen.get(seen.CARD)

    def is_part_of(self, other: "CellResult") -> bool:
        """Whether all that is known of its setting holds for another too."""
        return self.seen.items() <= other.seen.items()

    def save(self, folder: Path) -> Path:
        path = path_in(folder, self.cell, self.narrowed)
        RESULT.save(self, path)
        return path


RESULT = Format("result", CellResult, (upgrades.result,))
load = RESULT.load


def path_in(folder: Path, cell: Axes, narrowed: str = "") -> Path:
    """A narrowed result has a file of its own, and so never overwrites the whole cell's."""
    tag = f"@{hashlib.sha256(ascii(narrowed).encode()).hexdigest()[:8]}" if narrowed else ""
    return folder / f"{cell.id}{tag}{SUFFIX}"


def marker_of(path: Path) -> Path:
    """The marker of a result file, or of the JUnit file beside it."""
    stem = path.name.removesuffix(SUFFIX) if path.name.endswith(SUFFIX) else path.stem
    return path.with_name(stem + MARKER)


def runs_begun(path: Path) -> list[str] | None:
    """The runs that began this result since one last finished, or None if there are none."""
    try:
        return marker_of(path).read_text("ascii", "replace").split()
    except FileNotFoundError:
        return None


def pipeline() -> str | None:
    """What the jobs of one CI run share. GitHub keeps it when failed jobs are run again."""
    return os.environ.get("LEAKMATRIX_PIPELINE") or os.environ.get("GITHUB_RUN_ID") or None
