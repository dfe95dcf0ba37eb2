"""Cache entries that are either whole or absent, whatever dies and whoever runs beside us."""

import fcntl
import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from leakmatrix import console
from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError
from leakmatrix.results import write_whole

T = TypeVar("T")

FORMAT = 1  # part of every key: raise it when the same inputs come to give other files
WHOLE = ".leakmatrix-whole"
_STARTED = time.time()


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode((FORMAT, parts), order="sorted")).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def exclusively(key: str) -> FileLock:
    """A lock against other threads and processes, which the kernel frees if its holder dies."""
    return FileLock(cache_dir("locks") / key)


def folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """A cached folder, filled where it stands because environments record their own path."""
    path = cache_dir(kind) / key
    if (path / WHOLE).exists():
        return path
    with exclusively(f"{kind}-{key}"):
        if not (path / WHOLE).exists():
            remove(path)
            path.mkdir()
            try:
                fill(path)
                (path / WHOLE).touch()
            except BaseException:
                remove(path)
                raise
    return path


def remember(
    key: str, kind: type[T], look_up: Callable[[], T], *, what: str, max_age: float | None
) -> T:
    """An answer from the network, kept for `max_age` seconds, and longer if none can be had."""
    path = cache_dir("answers") / f"{key}.json"
    with exclusively(f"answers-{key}"):
        try:
            kept, date = msgspec.json.decode(path.read_bytes(), type=kind), path.stat().st_mtime
        except (FileNotFoundError, msgspec.DecodeError):
            kept = None
        if kept is not None and (max_age is None or 0 <= time.time() - date < max_age):
            return kept
        try:
            answer = look_up()
        except Unreachable:
            if kept is None:
                raise
            day = time.strftime("%Y-%m-%d %H:%M", time.localtime(date))
            console.warn(f"cannot look up {what} now, so this uses the answer of {day}")
            return kept
        write_whole(path, msgspec.json.encode(answer))
        return answer


def age_of_run() -> float:
    """The `max_age` that takes only the answers which this process got."""
    return time.time() - _STARTED


class Unreachable(BuildError):
    """A server gave no answer, as opposed to an answer that will not do."""


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's disk. Those that a killed run left go first."""
    path = cache_dir("scratch") / uuid.uuid4().hex
    with ExitStack() as stack:
        with exclusively("scratch"):
            for other in path.parent.iterdir():
                with suppress(OSError), _held(other):
                    remove(other)
            path.mkdir()
            stack.enter_context(_held(path))
        stack.callback(remove, path)
        yield path


@contextmanager
def _held(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Remove a folder if it is there, read-only subfolders too (Go leaves such)."""
    with suppress(FileNotFoundError, NotADirectoryError):
        (path / WHOLE).unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for parent, names, _ in os.walk(path):
            for name in names:
                if not Path(parent, name).is_symlink():
                    with suppress(FileNotFoundError):
                        Path(parent, name).chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
