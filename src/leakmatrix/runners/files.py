"""A cell's scenario files, and the neighbours that they may import or read."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from leakmatrix.results import SUFFIX

LARGE = 1 << 20  # a larger neighbour is known by its size and date, not by its contents


def neighbours(folder: Path) -> Iterator[Path]:
    """The files under `folder`, but for hidden folders, environments, caches and results."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        real = here.resolve()
        if real in seen or (here != folder and _is_ours_or_an_environment(here)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        yield from (here / name for name in sorted(names))


def _is_ours_or_an_environment(folder: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta", "cells/*.unfinished", f"cells/*{SUFFIX}")
    return any(any(folder.glob(mark)) for mark in marks)


def scenario_files(listed: Path) -> list[Path]:
    """The scenario files of one entry under `scenarios`. Names that start with `_` are helpers."""
    if not listed.is_dir():
        return [] if listed.name.startswith("_") else [listed]
    return [
        file
        for file in neighbours(listed)
        if file.suffix == ".py"
        and all(part[0] not in "._" for part in file.relative_to(listed).parts)
    ]


def digests(entries: Sequence[Path]) -> dict[Path, str]:
    """Each scenario file, in running order, with a digest of it and of all that it may read.

    Of the other scenario files it depends only on those that it, or a helper, names.
    """
    files = {file: entry for entry in entries for file in scenario_files(entry)}
    texts = {file: _fingerprint(file) for file in files}
    found = {}
    helpers: dict[Path, dict[Path, bytes]] = {}
    for file, entry in files.items():
        folder = entry if entry.is_dir() else entry.parent
        if folder not in helpers:
            helpers[folder] = {n: _fingerprint(n) for n in neighbours(folder) if n not in files}
        read = {file: texts[file], **helpers[folder]}
        unsearched = [text for path, text in read.items() if path.suffix == ".py"]
        while unsearched:
            text = unsearched.pop()
            named = {o: texts[o] for o in files if o not in read and os.fsencode(o.stem) in text}
            read |= named
            unsearched += named.values()
        found[file] = digest(part for path, text in read.items() for part in (path.name, text))
    return found


def digest(parts: Iterable[object]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(
            hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest()
        )
    return total.hexdigest()[:32]


def _fingerprint(file: Path) -> bytes:
    try:
        status = file.stat()
        if file.is_file() and status.st_size <= LARGE:
            return file.read_bytes()
    except OSError:  # the probe will say so, if it matters
        return b""
    return f"{status.st_size} {status.st_mtime_ns}".encode()
