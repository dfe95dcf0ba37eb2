"""The last answer of `bisect` for each scenario, kept for its bug report."""

from pathlib import Path

import msgspec

from leakmatrix.cache import cache_dir
from leakmatrix.environments import store
from leakmatrix.stored import write_whole

FORMAT = 1


def _path(file: Path, scenario: str) -> Path:
    """By the file's contents, so that an edited scenario has no answer."""
    key = store.digest("bisect", FORMAT, store.file_digest(file), scenario)
    return cache_dir("answers") / f"{key}.json"


def keep(file: Path, scenario: str, answer: str) -> None:
    write_whole(_path(file, scenario), msgspec.json.encode(answer))


def recall(file: Path, scenario: str) -> str | None:
    try:
        return msgspec.json.decode(_path(file, scenario).read_bytes(), type=str)
    except (OSError, msgspec.DecodeError):
        return None
