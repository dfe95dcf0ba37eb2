"""The stored result of one cell: all that runners write and all that reports know."""

import os
import uuid
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, datetime
from pathlib import Path

import msgspec

from leakmatrix.errors import LeakmatrixError
from leakmatrix.probe.records import Identity, Outcome, Proof

FORMAT = 1
SUFFIX = ".leakmatrix.json"
WHOLE_CELL = "(cell)"  # the scenario name of an outcome that stands for a cell that never ran


@dataclass(frozen=True, kw_only=True)
class Axes:
    """Where a cell stands in the matrix, spelled as the matrix spells it."""

    id: str
    driver: str | None = None
    icd: str | None = None
    library: str | None = None
    version: str | None = None
    variant: str | None = None  # the name of a set of environment variables
    dependency: str | None = None  # "torch==2.9.1"


@dataclass(frozen=True, kw_only=True)
class Known:
    """A `known-leaks` entry that matched a scenario, whatever its verdict."""

    link: str | None = None
    exceeded: str | None = None  # how the leak passed `up-to`, which makes it new again


@dataclass(frozen=True, kw_only=True)
class CellResult:
    format: int = FORMAT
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

    def __post_init__(self) -> None:
        if not MINYEAR < self.date.year < MAXYEAR:  # else it may have no time in UTC
            raise ValueError(f"its date, {self.date}, is out of range")

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.cell.id}{SUFFIX}"
        write_whole(path, msgspec.json.encode(self) + b"\n")
        return path


class _Header(msgspec.Struct):
    format: int


def load(path: Path) -> CellResult:
    data = path.read_bytes()
    try:
        version = msgspec.json.decode(data, type=_Header).format
        if version != FORMAT:
            raise LeakmatrixError(
                f"{path} has result format {version} and this leakmatrix reads {FORMAT}: upgrade it"
            )
        return msgspec.json.decode(data, type=CellResult)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LeakmatrixError(f"{path} is not a whole result file: {error}") from error


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
