"""Where leakmatrix keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_dir(name: str) -> Path:
    """One named part of the cache, which `LEAKMATRIX_CACHE` moves as a whole."""
    root = os.environ.get("LEAKMATRIX_CACHE") or platformdirs.user_cache_dir("leakmatrix")
    folder = Path(root).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
