"""JSON files that outlive a run: each has a format number, and is written whole."""

import json
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from leakmatrix.errors import UsageError

T = TypeVar("T")
Fields = dict[str, Any]
PARTIAL = ".leakmatrix-partial-"  # starts the name of a file that is being written


@dataclass(frozen=True)
class Format(Generic[T]):
    """One kind of stored file. Within a format, fields are only added, each with a default."""

    name: str
    type: type[T]
    upgrades: tuple[Callable[[Fields], Fields], ...] = ()  # from format 1 to 2, 2 to 3, ...

    @property
    def number(self) -> int:
        return len(self.upgrades) + 1

    def load(self, path: Path) -> T:
        try:
            return self.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error

    def is_current(self, data: bytes) -> bool:
        """Whether it starts as we write it today, and so needs no upgrade."""
        return data.startswith(b'{"format":%d,' % self.number)

    def parse(self, data: bytes, place: str) -> T:
        try:
            fields = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=Fields)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UsageError(f"{place} is not a whole {self.name} file: {error}") from error
        return self.convert(fields, place)

    def convert(self, fields: Fields, place: str) -> T:
        if not isinstance(found := fields.get("format"), int | float):
            raise UsageError(f"{place} is not a {self.name} file: it has no format number")
        if found not in range(1, self.number + 1):
            raise UsageError(
                f"{place} has {self.name} format {found} and this leakmatrix reads "
                f"{self.number}: upgrade it"
            )
        try:
            for upgrade in self.upgrades[int(found) - 1 :]:
                fields = upgrade(fields)
            return msgspec.convert(fields | {"format": self.number}, self.type)
        # An upgrade meets the fields before their types are checked.
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{place} is not a whole {self.name} file: {error}") from error

    def encode(self, value: T, *, indent: int = -1) -> bytes:
        data = msgspec.json.encode({"format": self.number, **msgspec.to_builtins(value)})
        return msgspec.json.format(data, indent=indent) + b"\n"

    def save(self, value: T, path: Path, *, indent: int = -1) -> None:
        write_whole(path, self.encode(value, indent=indent))


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    try:
        partial.write_bytes(data)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
