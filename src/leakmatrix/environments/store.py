"""Cache entries that are either whole or absent, whatever dies and whoever runs beside us."""

import atexit
import fcntl
import functools
import hashlib
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from leakmatrix import console, secret
from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError, LeakmatrixError
from leakmatrix.stored import write_whole

T = TypeVar("T")

FORMAT = 1  # part of every key, those in lock files too: raising it makes every lock stale
WHOLE = ".leakmatrix-whole"
_DOWNLOADS = ("uv", "conda", "repodata")
_STARTED = time.time()
_unreachable: set[str] = set()
_starting = threading.Lock()
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def digest(*parts: object) -> str:
    """It may be published, so of a secret only the public part counts."""
    data = msgspec.json.encode((FORMAT, parts), order="sorted", enc_hook=str)
    return hashlib.sha256(data).hexdigest()[:20]


def private_digest(*parts: object) -> str:
    """Changes with any secret in `parts`, but only this cache can tell which: it is salted."""
    salt = remember(digest("salt"), str, lambda: uuid.uuid4().hex, what="a salt", max_age=None)
    return digest(salt, msgspec.json.encode(parts, order="sorted", enc_hook=secret.reveal))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry(part: str, key: str) -> Path:
    """A path in the cache, under a name that proves it ours."""
    return cache_dir(part) / f"leakmatrix-{key}"


def is_entry(path: Path) -> bool:
    """Whether we made it. The cache may have been pointed at a folder with other files."""
    named = re.fullmatch(r"leakmatrix-[0-9a-f]{16,32}(\.json)?", path.name)
    return (
        bool(named) or path.name in map(_download_name, _DOWNLOADS) or os.path.exists(path / WHOLE)
    )


def tool_cache(tool: str) -> Path:
    """Where uv or rattler keeps its downloads."""
    return cache_dir("downloads") / _download_name(tool)


def _download_name(tool: str) -> str:
    return f"{tool}-{digest(tool)}"


def exclusively(key: str) -> FileLock:
    """A lock against other threads and processes, which the kernel frees if its holder dies."""
    return FileLock(entry("locks", digest(key)))


def folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """A cached folder, filled where it stands because environments record their own path."""
    path = entry(kind, key)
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
    path = entry("answers", f"{key}.json")
    with exclusively(f"answers-{key}"):
        try:
            kept, date = msgspec.json.decode(path.read_bytes(), type=kind), path.stat().st_mtime
        except (FileNotFoundError, msgspec.DecodeError):
            kept = None
        if kept is not None and (max_age is None or 0 <= time.time() - date < max_age):
            return kept
        if kept is not None and what in _unreachable:
            return kept  # each further try would wait for the same timeouts
        try:
            answer = look_up()
        except Unreachable:
            if kept is None:
                raise
            _unreachable.add(what)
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
    path = entry("scratch", uuid.uuid4().hex)
    with ExitStack() as stack:
        with exclusively("scratch"):
            for other in filter(is_entry, path.parent.iterdir()):
                with suppress(OSError), _held(other):
                    remove(other)
            path.mkdir()
            stack.enter_context(_held(path))
        stack.callback(remove, path)
        yield path


def scratch_of_run() -> Path:
    """One temporary folder for as long as this process lives."""
    with _starting:
        return _scratch_in(cache_dir(""))


@functools.cache
def _scratch_in(_cache: Path) -> Path:
    return _until_exit.enter_context(scratch())


@functools.cache
def mark_in_use(cache: Path) -> None:
    """Keep `clean` away from the cache for as long as this process lives."""
    _until_exit.enter_context(_held(cache, fcntl.LOCK_SH))


@contextmanager
def unused_cache() -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_held(cache_dir("")))
        except BlockingIOError:
            raise LeakmatrixError("another leakmatrix is using the cache: let it finish") from None
        yield


@contextmanager
def _held(path: Path, how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Remove it if it is there, with read-only subfolders too (Go leaves such)."""
    if path.is_symlink() or path.is_file():
        path.unlink()
        return
    (path / WHOLE).unlink(missing_ok=True)
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for parent, names, _ in os.walk(path):
            for name in names:
                if not Path(parent, name).is_symlink():
                    with suppress(FileNotFoundError):
                        Path(parent, name).chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
