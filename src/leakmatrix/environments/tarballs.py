"""Tar files for an engine. They tell nothing of this machine's users."""

import io
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

CHUNK = 1 << 20


def write_layer(to: Path, folder: Path, names: Iterable[str], prefix: str) -> None:
    """Pack the named paths of `folder` as they would lie under `prefix`, readable by anyone."""
    root = PurePosixPath(prefix).relative_to("/")
    members = {root / name: folder / name for name in names}
    parents = {parent for member in members for parent in member.parents[:-1]}
    with tarfile.TarFile(to, "w", format=tarfile.GNU_FORMAT, copybufsize=CHUNK) as tar:
        for member in sorted(parents | members.keys()):
            info = tarfile.TarInfo(str(member))
            path = members.get(member)
            if path and path.is_symlink():
                info.type, info.linkname = tarfile.SYMTYPE, str(path.readlink())
                tar.addfile(info)
            elif path and path.is_file():
                status = path.stat()
                info.size, info.mtime = status.st_size, int(status.st_mtime)  # bytecode checks it
                info.mode = 0o755 if status.st_mode & 0o100 else 0o644
                with path.open("rb") as file:
                    tar.addfile(info, file)
            else:
                info.type, info.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(info)


def stream(members: Mapping[str, bytes | Path]) -> Iterator[bytes]:
    """A tar file of executable files, piece by piece."""
    for name, content in members.items():
        info = tarfile.TarInfo(name)
        info.mode = 0o755
        info.size = len(content) if isinstance(content, bytes) else content.stat().st_size
        yield info.tobuf()
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")
        if padding := -info.size % tarfile.BLOCKSIZE:  # an empty piece would end the request
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
