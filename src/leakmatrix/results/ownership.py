"""Files in an output folder. We replace and remove only those that show that we wrote them.

The proof is in each file, so it holds after a copy or a download. A file for people ends in a
checksum of the rest, which an edit breaks. A file for programs is known by its fields.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.stored import write_whole
from leakmatrix.text import listed

PAGE, JUNIT, HISTORY = "index.html", "junit.xml", "history.json"
REPORT = (PAGE, JUNIT, "table.json", "summary.md", "badge.svg")

_COMMENTS = {**dict.fromkeys((".html", ".md", ".svg"), b"\n<!-- %s -->\n"), ".py": b"\n# %s\n"}
_CHECKSUM = re.compile(rb"\n(?:<!--|#) Written by leakmatrix, checksum [0-9a-f]{16}(?: -->)?\n")
_FORMAT = r'\A\{\s*"format":\s*\d+,\s*'
# By its name, what a file with no checksum holds.
_CONTENTS = {
    "*.leakmatrix.json": "",
    "*.unfinished": rf'\A([0-9a-f]{{32}}\s*)*\Z|{_FORMAT}"cell"',
    "*.xml": r'\A<\?xml [^>]*>\s*<testsuites name="leakmatrix"',
    "table.json": rf'{_FORMAT}"exit_code"',
    "history.json": rf'{_FORMAT}"runs"|\A\Z',  # a download that found none leaves an empty file
    # Releases before 0.3.0 wrote no checksum.
    "index.html": r'<p class="quiet">Made by leakmatrix 0\.[012]\.',
    "badge.svg": r'\A<svg [^>]* height="20" role="img">\n<title>leaks: ',
    "summary.md": r"\A## (No new leak|No test failed|Could not tell: |[\d,]+ (new leak|failed t))",
    "comment.md": r"\A## .* leaks more than .*\n\nJudged \d",
    "report.md": r"\nMeasured with leakmatrix 0\.[012]\.\S*\s*\Z",
    "reproduce.py": r"\n# Everything below only runs the loop (above )?and prints how the process",
}


def check(paths: Iterable[Path]) -> None:
    """Refuse if any of these is there and is not ours. Call it before the work."""
    if others := [str(path) for path in paths if not is_ours(path)]:
        raise UsageError(
            f"leakmatrix would replace {listed(others)}, which it did not write or which has been "
            "edited since. Name another folder with --out, or move that out of the way"
        )


def check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file, and --out takes a folder")
    check(out / name for name in (*REPORT, HISTORY))


def write(files: Mapping[Path, bytes]) -> None:
    """Write all of the files or, if one of them is in the way, none."""
    check(path for path, data in files.items() if _read(path) != data)
    for path, data in files.items():
        write_whole(path, data + _checksum(path, data))


def remove(paths: Iterable[Path]) -> None:
    """Remove those that are ours, and leave any other."""
    for path in filter(is_ours, paths):
        path.unlink(missing_ok=True)


def body(path: Path) -> bytes:
    """What was given to `write`."""
    return _CHECKSUM.sub(b"", path.read_bytes())


def is_ours(path: Path) -> bool:
    """A file that does not exist counts as ours, and a link or a folder never does."""
    if path.is_symlink():
        return False
    if (data := _read(path)) is None:
        return not path.exists()
    data = data.replace(b"\r\n", b"\n")  # as git may check it out
    if found := list(_CHECKSUM.finditer(data)):
        start = found[-1].start()
        return data[start:] == _checksum(path, data[:start])
    patterns = (each for name, each in _CONTENTS.items() if fnmatchcase(path.name, name))
    return any(re.search(pattern.encode(), data) for pattern in patterns)


def _checksum(path: Path, data: bytes) -> bytes:
    if path.suffix not in _COMMENTS:
        return b""
    digest = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]
    return _COMMENTS[path.suffix] % f"Written by leakmatrix, checksum {digest}".encode()


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
