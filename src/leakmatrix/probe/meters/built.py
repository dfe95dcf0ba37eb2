"""Proves that a cell runs what was built for it, and no copy that its environment holds too."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from leakmatrix.model.meters import Reading
from leakmatrix.model.names import BUILT_LIBRARIES, OVERLAYS, library_name
from leakmatrix.probe.meters.base import Coverage, Reader, View


def _folders(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(":") if folder]


def _origin(name: str) -> str | None:
    """Of what an import would give, without running it."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    specs = (f.find_spec(name, None) for f in sys.meta_path if hasattr(f, "find_spec"))
    return next((spec.origin for spec in specs if spec), None)


def other_modules() -> Iterator[str]:
    """This process has started as every measured one will, so it imports what they would."""
    for overlay in _folders(OVERLAYS):
        if not any(getattr(f, "site", None) == str(overlay / "site") for f in sys.meta_path):
            yield "the interpreter ignores PYTHONPATH or `sitecustomize`, and so the overlay"
            continue
        for name in (overlay / "hook/built").read_text("utf-8").split():
            if (file := _origin(name)) and overlay not in Path(file).parents:
                yield f"{name} comes from {file} when Python starts, and not from what was built"


class BuiltLibraries(Reader):
    """Has no meter. A search path in a binary, or a library's full path, would lead elsewhere."""

    def read(self, view: View) -> Reading:
        return {}

    def cover(self, view: View, coverage: Coverage) -> None:
        built = [file for folder in _folders(BUILT_LIBRARIES) for file in folder.iterdir()]
        names = {library_name(file.name) for file in built} - {None}
        if not names:
            return
        mapped = {file for process in view.processes for file in process.libraries}
        for file in sorted(mapped - {str(file.resolve()) for file in built}):
            if library_name(os.path.basename(file)) in names:
                coverage.wrong = f"it loaded {file}, and not the copy that was built"
