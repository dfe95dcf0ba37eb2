"""A cell's scenario files, and the neighbours that they may import or read."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from leakmatrix.folders import is_generated, is_hidden, is_installed, walk
from leakmatrix.probe.sources.recognition import is_notebook

MOST_FILES = 5000
MOST_BYTES = 256 << 20
LARGE = 1 << 20  # a larger neighbour is known by its size and date, not by its contents


def folder_of(listed: Path) -> Path:
    """The folder that one entry under `scenarios` brings into the cell."""
    return listed if listed.is_dir() else listed.parent


def neighbours(folder: Path) -> list[Path] | None:
    """The files under `folder`, or None if it is too large to be a folder of scenarios."""
    found: list[Path] = []
    size = 0
    for file in filter(os.path.isfile, _walk(folder)):
        found.append(file)
        with suppress(OSError):
            size += file.stat().st_size
        if len(found) > MOST_FILES or size > MOST_BYTES:
            return None
    return found


def _walk(folder: Path) -> Iterator[Path]:
    return walk(folder, lambda inner: is_hidden(inner) or is_generated(inner), strict=False)


def first_file(folder: Path) -> Path | None:
    return next(filter(os.path.isfile, _walk(folder)), None)


def has_links(folder: Path) -> bool:
    """Whether a neighbour is reached by a link, which might lead out of a mount of the folder."""
    paths = {path for file in neighbours(folder) or () for path in (file, *file.parents)}
    return any(map(Path.is_symlink, paths - {folder, *folder.parents}))


def scenario_files(listed: Path) -> list[Path]:
    """The scenario files of one entry under `scenarios`. In a folder, `_*.py` is a helper."""
    if not listed.is_dir():
        return [listed]
    return [
        file
        for file in walk(listed, lambda inner: is_hidden(inner) or is_installed(inner))
        if (file.suffix == ".py" or is_notebook(file))
        and all(part[0] not in "._" for part in file.relative_to(listed).parts)
    ]


def digests(entries: Sequence[Path]) -> dict[Path, str]:
    """Each scenario file, in running order, with a digest of it and of all that it may read.

    Of the other scenario files it depends only on those that it, or a helper, names.
    """
    files = {file: folder_of(entry) for entry in entries for file in scenario_files(entry)}
    texts = {file: contents(file) for file in files}
    stems = {file: _words(os.fsencode(file.stem)) for file in files}

    def named_in(text: bytes) -> set[Path]:
        words = _words(text)
        return {file for file, stem in stems.items() if stem <= words}

    named = {file: named_in(text) for file, text in texts.items()}
    shared: dict[Path, tuple[str, set[Path]]] = {}
    for folder in set(files.values()):
        if (near := neighbours(folder)) is None:  # we cannot know that nothing has changed
            shared[folder] = uuid.uuid4().hex, set()
            continue
        helpers = {file: contents(file) for file in near if file not in files}
        code = b"\n".join(text for file, text in helpers.items() if file.suffix == ".py")
        shared[folder] = digest([*helpers, *helpers.values()]), named_in(code)

    found = {}
    for file, folder in files.items():
        helpers_digest, used = shared[folder]
        used = used | {file}
        while more := set().union(*(named[each] for each in used)) - used:
            used |= more
        found[file] = digest([helpers_digest, *(texts[each] for each in sorted(used))])
    return found


def digest(parts: Iterable[object]) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:32]


def changed_since(file: Path, nanoseconds: int) -> bool:
    try:
        return file.stat().st_ctime_ns > nanoseconds
    except OSError:
        return True


def _words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", text))


def contents(file: Path) -> bytes:
    try:
        status = file.stat()
        if file.is_file() and status.st_size <= LARGE:
            return file.read_bytes()
    except OSError:  # the probe will say so, if it matters
        return b""
    return f"{status.st_size} {status.st_mtime_ns}".encode()
