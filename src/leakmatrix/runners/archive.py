"""Folders as tar files, to and from a container that cannot use this machine's own."""

import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from leakmatrix.cache import cache_dir
from leakmatrix.environments import store
from leakmatrix.errors import LeakmatrixError
from leakmatrix.runners.files import MOST_BYTES, MOST_FILES, neighbours

BUILT = ".leakmatrix-built"


def is_built(folder: Path) -> bool:
    """A build of ours, or a part of one. It is sent whole, and no link leads out of it."""
    cached = cache_dir("") in folder.parents
    return cached and any((each / BUILT).exists() for each in (folder, *folder.parents))


def is_private(folder: Path) -> bool:
    """Whether another user could not read all of it."""
    paths = {path for file in neighbours(folder) or () for path in (file, file.parent)}
    return any(not path.stat().st_mode & 0o004 for path in {folder, *paths})


@contextmanager
def packed(
    folders: Iterable[Path], root: str, writable: Iterable[Path] = ()
) -> Iterator[IO[bytes]]:
    """An archive of the folders under `root`. The user's have their links followed."""
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            added: set[Path] = set()
            for folder in writable:
                tar.add(folder, f"{root}{folder}", filter=partial(_for_anyone, 0o666))
            for folder in folders:
                if is_built(folder):
                    tar.add(folder, f"{root}{folder}", filter=partial(_for_anyone, 0o444))
                    continue
                if (files := neighbours(folder)) is None:
                    raise LeakmatrixError(
                        f"{folder} holds over {MOST_FILES} files or {MOST_BYTES >> 20} MiB, too "
                        "much to send to the engine: give the scenarios a folder of their own"
                    )
                for file in files:
                    for path in [*reversed(file.parents), file]:
                        if path not in added:
                            added.add(path)
                            _add(tar, path, root)
        archive.seek(0)
        yield archive


def _for_anyone(rights: int, entry: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = rights | (0o111 if entry.mode & 0o100 else 0)
    return entry.replace(mode=mode, uid=0, gid=0, uname="", gname="", deep=False)


def unpack(chunks: Iterable[bytes], folder: Path, root: str) -> None:
    """Replace a folder's contents. A link that leads out of it is dropped."""

    def within(entry: tarfile.TarInfo, to: str) -> tarfile.TarInfo | None:
        if entry.issym() and entry.linkname.startswith(f"{root}/"):
            target = os.path.relpath(
                entry.linkname.removeprefix(root), (folder / entry.name).parent
            )
            entry = entry.replace(linkname=target, deep=False)
        try:
            return tarfile.data_filter(entry, to)
        except tarfile.FilterError:
            return None

    with tempfile.TemporaryFile() as archive:
        archive.writelines(chunks)
        archive.seek(0)
        store.remove(folder)
        folder.mkdir()
        with tarfile.open(fileobj=archive) as tar:
            tar.extractall(folder, filter=within)


def _add(tar: tarfile.TarFile, path: Path, root: str) -> None:
    entry = tarfile.TarInfo(f"{root}{path}".strip("/"))
    status = path.stat()
    entry.mode = 0o555 if status.st_mode & 0o100 else 0o444
    entry.mtime = int(status.st_mtime)
    if path.is_dir():
        entry.type = tarfile.DIRTYPE
        tar.addfile(entry)
    else:
        entry.size = status.st_size
        with path.open("rb") as contents:
            tar.addfile(entry, contents)
