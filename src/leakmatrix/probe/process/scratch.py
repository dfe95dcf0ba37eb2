"""A subject's own folders, and what it made in those that it shares with other programs."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import re
import signal
import stat
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# The others are how programs stop their workers.
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
IPC_RMID, AT_SYMLINK_NOFOLLOW, STATX_BTIME = 0, 0x100, 0x800
SHARED = ("/tmp/", "/dev/shm/")
PREFIX = "lm-"  # short, since a socket's path in there may have only 107 bytes
SYSTEM = ("/proc", "/sys", "/dev", "/run", "/etc", "/usr", "/lib", "/lib64", "/bin", "/sbin")
_TOOLKIT = str(Path(__file__).parents[3])
_libc = ctypes.CDLL(None)


class Made(NamedTuple):
    inode: int
    time: int  # in nanoseconds, just after


def shared_folder(path: str) -> str:
    return "/tmp" if path.startswith("/tmp/") else "/dev/shm"


def _top(path: str) -> str:
    """The entry of a shared folder that is this path, or holds it."""
    return "/".join(path.split("/")[: shared_folder(path).count("/") + 2])


def _birth(path: str) -> int:
    """In nanoseconds, or 0 where the system does not tell."""
    found = ctypes.create_string_buffer(256)
    if hasattr(_libc, "statx"):
        _libc.statx(0, os.fsencode(path), AT_SYMLINK_NOFOLLOW, STATX_BTIME, found)
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", found)
    return int(seconds * 10**9 + nanoseconds) if mask & STATX_BTIME else 0


def _notes(data: bytes) -> Iterator[tuple[str, int, int, str]]:
    """The kind, time, number and path of each whole note of native/journal.c."""
    for note in data.split(b"\0")[:-1]:
        kind, time, number, path = os.fsdecode(note).split(" ", 3)
        yield kind, int(time), int(number), path


class Scratch:
    def __init__(self, root: str, variables: Mapping[str, str]) -> None:
        self.work, self.temporary = os.path.join(root, "work"), os.path.join(root, "tmp")
        os.mkdir(self.work)
        os.mkdir(self.temporary)
        self.root, journal = root, os.path.join(root, "journal")
        self.variables = {**variables, "TMPDIR": self.temporary, "LEAKMATRIX_JOURNAL": journal}
        self._journal = os.open(journal, os.O_RDONLY | os.O_CREAT | os.O_CLOEXEC, 0o600)
        self._unread = b""
        self._reads = Path(f"{journal}.reads")
        self._reads.touch()
        self._read: set[str] = set()
        self.inherited: set[str] = set()  # what was read before the subject was forked
        paths = (path.rstrip("/") for value in variables.values() for path in value.split(":"))
        self._named = tuple(f"{path}/" for path in paths if path.startswith(SHARED))
        self._made: dict[str, Made] = {}
        self._paths: dict[int, str] = {}  # of these, by inode
        self._segments: set[int] = set()
        self._crash: int | None = None

    def end_set_up(self) -> None:
        self._read = self.read_so_far()
        self._reads.unlink()

    def read_so_far(self) -> set[str]:
        if not self._reads.exists():
            return self._read
        return {path for *_, path in _notes(self._reads.read_bytes())}

    def is_unused(self) -> bool:
        """Whether the subject has made nothing yet, and no child of it has crashed."""
        # LLVM's OpenMP, which torch may bring, makes this marker again in a fork.
        shared = [path for path in self.shared_paths() if "/__KMP_REGISTERED_LIB_" not in path]
        made = os.listdir(self.work) or os.listdir(self.temporary) or shared
        return not (made or self.segments() or self.crash())

    def inputs(self, mapped: Iterable[str]) -> list[str]:
        """Of these and of what the set-up read or ran, the files that are the user's own."""
        folders = (*SYSTEM, sys.prefix, sys.base_prefix, _TOOLKIT, self.root)
        others = tuple(f"{os.path.realpath(folder)}/" for folder in folders)
        found = {*mapped, *self.read_so_far()} - self.shared_paths().keys()
        # Hidden files are settings and caches, and a module is listed by its source.
        found = {path for path in found if not re.search(r"/\.|/__pycache__/", path)}
        return sorted(p for p in found if not p.startswith(others) and os.path.isfile(p))

    def note_signal(self, number: int) -> None:
        """A process of the tree was ended by this signal."""
        if number in CRASHES:
            self._crash = self._crash or number

    def crash(self) -> int | None:
        self._catch_up()
        return self._crash

    def shared_paths(self) -> dict[str, os.stat_result]:
        """What it made anywhere under /dev/shm or /tmp, and is still there."""
        self._catch_up()
        found = {}
        for path, made in self._made.items():
            with contextlib.suppress(OSError):
                if (status := os.lstat(path)).st_ino == made.inode:
                    found[path] = status
        self._made = {path: self._made[path] for path in found}
        self._paths = {status.st_ino: path for path, status in found.items()}
        return found

    def segments(self) -> dict[int, int]:
        """The resident bytes of each System V segment that it made, and is still there."""
        self._catch_up()
        if not self._segments:
            return {}
        with open("/proc/sysvipc/shm") as table:
            head, *rows = (line.split() for line in table)
        sizes = {int(row[head.index("shmid")]): int(row[head.index("rss")]) for row in rows}
        self._segments &= sizes.keys()
        return {segment: sizes[segment] for segment in self._segments}

    def _catch_up(self) -> None:
        while data := os.read(self._journal, 1 << 16):
            data = self._unread + data
            self._unread = data.rpartition(b"\0")[2]
            for kind, time, number, path in _notes(data):
                if kind == "signal":
                    self.note_signal(number)
                elif kind == "segment":
                    self._segments.add(number)
                elif kind == "made":
                    self._add(path, Made(number, time))
                elif kind == "moved" or (kind == "replaced" and path in self._made):
                    self._move(self._paths.get(number, ""), path)

    def _add(self, path: str, made: Made) -> None:
        # A hidden folder, or one that a variable names, is a cache that is meant to stay.
        if not (f"{path}/".startswith(self._named) or "/." in _top(path)):
            self._made[path], self._paths[made.inode] = made, path

    def _move(self, old: str, new: str) -> None:
        if made := self._made.pop(old, None):
            self._add(new, made)
            if os.path.isdir(new):
                for path in [path for path in self._made if path.startswith(f"{old}/")]:
                    self._add(new + path[len(old) :], self._made.pop(path))

    def _used_by_others(self) -> set[str]:
        """The names that other scenarios rely on at this moment, with the folders above them."""
        used = set()
        pattern = f"{glob.escape(os.path.dirname(self.root))}/{PREFIX}*/journal"
        for journal in set(glob.glob(pattern)) - {f"{self.root}/journal"}:
            with contextlib.suppress(OSError, ValueError), open(journal, "rb") as file:
                for *_, path in _notes(file.read()):
                    while path and path not in used:
                        used.add(path)
                        path = path.rpartition("/")[0]
        return used

    def clear(self) -> None:
        """Remove name by name, so that a folder stays while it holds anything of another's."""
        found = self.shared_paths()
        in_use = self._used_by_others() if found else set()
        for path in sorted(found.keys() - in_use, reverse=True):
            # What it wrote into another's folder, such as the project's, may be its output.
            is_ours = _top(path) in found and _top(path) not in map(_top, self._named)
            if is_ours and _birth(path) <= self._made[path].time:
                with contextlib.suppress(OSError):
                    (os.rmdir if stat.S_ISDIR(found[path].st_mode) else os.unlink)(path)
        for segment in self.segments():
            _libc.shmctl(segment, IPC_RMID, None)
        os.close(self._journal)


@contextlib.contextmanager
def scratch_for(variables: Mapping[str, str], again: str = "") -> Iterator[Scratch]:
    """`again` is the root of an earlier one, whose name this one takes."""
    with tempfile.TemporaryDirectory(prefix=PREFIX) as root, contextlib.ExitStack() as stack:
        if again:
            os.mkdir(again, 0o700)
            stack.callback(os.replace, again, root)  # with which it is then removed
        scratch = Scratch(again or os.path.realpath(root), variables)
        try:
            yield scratch
        finally:
            scratch.clear()
