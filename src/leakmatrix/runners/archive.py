"""Folders as a tar file, for an engine that cannot see this machine's files."""

import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from leakmatrix.errors import LeakmatrixError
from leakmatrix.runners.files import MOST_BYTES, MOST_FILES, neighbours


@contextmanager
def packed(folders: Iterable[Path], root: str) -> Iterator[IO[bytes]]:
    """An archive of `folders` under `root`, with links followed and nothing left writable."""
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            added: set[Path] = set()
            for folder in folders:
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
