"""The last answer of `bisect` for each scenario, kept for its bug report."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from leakmatrix.environments import store
from leakmatrix.stored import write_whole

FORMAT = 1
# What 0.2.0 kept, and a bug report must not have: a test's parameters, a pool's name, a reason.
_PRIVATE = re.compile(
    r"\[.*\](?= (stops|starts|leaks) )| \([^()]*\)(?= per step)"
    r"|((?<=: error)|(?<=: inconclusive)|(?<=: skipped)): .*(\n(?!  [?a]).*)*"
)


def _path(file: Path, scenario: str) -> Path:
    """By the file's contents, so that an edited scenario has no answer."""
    contents = (
        store.file_digest(file) if file.is_file() else str(file)
    )  # a suite is yet to be built
    key = store.digest("bisect", FORMAT, contents, scenario)
    return store.entry("answers", f"{key}.json")


def keep(file: Path, scenario: str, answer: str) -> None:
    write_whole(_path(file, scenario), msgspec.json.encode(answer))


def recall(file: Path, scenario: str) -> str | None:
    path = _path(file, scenario)
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=str)
    with suppress(OSError, msgspec.DecodeError):  # as 0.2.0 named it
        older = path.with_name(path.name.removeprefix("leakmatrix-"))
        return _PRIVATE.sub("", msgspec.json.decode(older.read_bytes(), type=str))
    return None
