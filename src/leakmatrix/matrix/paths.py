"""Paths as people type them."""

import os
import unicodedata
from pathlib import Path
from urllib.parse import unquote

from leakmatrix.errors import UsageError
from leakmatrix.matrix.spelling import nearest


def existing_path(text: str, base_dir: Path) -> Path:
    """An absolute path, from one that may have been typed on another kind of system."""
    typed = unquote(text.removeprefix("file://")) if text.startswith("file://") else text
    slashed = typed.replace("\\", "/")
    for spelling in (typed, *(unicodedata.normalize(form, slashed) for form in ("NFD", "NFC"))):
        path = Path(os.path.abspath(os.path.join(base_dir, os.path.expanduser(spelling))))
        if os.path.exists(path):
            return path
    missing = next(part for part in reversed([path, *path.parents]) if not os.path.exists(part))
    close = nearest(missing.name, (sibling.name for sibling in missing.parent.glob("*")))
    advice = f"; did you mean {close!r} for {missing.name!r}?" if close else ""
    raise UsageError(f"{text!r} does not exist (looked for {path}){advice}")
