"""The last answer of `bisect` for each scenario, kept for its bug report."""

from contextlib import suppress
from pathlib import Path

import msgspec

from leakmatrix.environments import store
from leakmatrix.stored import write_whole

FORMAT = 1


def _path(file: Path, scenario: str) -> Path:
    """By the file's contents, so that an edited scenario has no answer."""
    key = store.digest("bisect", FORMAT, store.file_digest(file), scenario)
    return store.entry("answers", f"{key}.json")


def keep(file: Path, scenario: str, answer: str) -> None:
    write_whole(_path(file, scenario), msgspec.json.encode(answer))


def recall(file: Path, scenario: str) -> str | None:
    path = _path(file, scenario)
    for each in (path, path.with_name(path.name.removeprefix("leakmatrix-"))):  # as 0.2.0 named it
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(each.read_bytes(), type=str)
    return None
