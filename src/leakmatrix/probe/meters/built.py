"""Proves that a cell runs what was built for it, and no copy that its environment holds too."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from leakmatrix.model.meters import Reading
from leakmatrix.model.names import BUILT_LIBRARIES, OVERLAYS, library_name, package_of
from leakmatrix.probe.meters.base import Coverage, Reader, Setting, View
from leakmatrix.probe.process import symbols

_RUNTIME = ("c", "m", "stdc++")  # a project may hold stand-ins for their functions
_NOT_BUILT = "and not the copy that was built"
_UNSEEN = "a copy that is the same for both sides, so the change to {} cannot show"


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


class Copies(Reader):
    """Has no meter. It looks at all the code that any process of a scenario has loaded.

    A search path in a binary, `python -I` or the environment's PYTHONPATH may lead past the build.
    """

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._fault = functools.lru_cache(None)(self._fault_of)
        self._functions = functools.lru_cache(None)(symbols.functions_in)

    def read(self, view: View) -> Reading:
        return {}

    def cover(self, view: View, coverage: Coverage) -> None:
        loaded = {file for process in view.processes for file in process.libraries}
        if view.scratch and self.setting.job.checkout:
            read = view.scratch.read_so_far() | view.scratch.inherited
            modules = (file for file in read if file.endswith((".py", ".pyc")))
            loaded.update(file for file in modules if not file.startswith(view.scratch.root))
        if fault := next(filter(None, map(self._fault, sorted(loaded))), None):
            coverage.wrong = fault

    def _fault_of(self, file: str) -> str | None:
        job, library = self.setting.job, library_name(os.path.basename(file))
        built = [each for folder in _folders(BUILT_LIBRARIES) for each in folder.iterdir()]
        if library and library in {library_name(each.name) for each in built}:
            is_ours = file in {str(each.resolve()) for each in built}
            return None if is_ours else f"it loaded {file}, {_NOT_BUILT}"
        if not job.checkout or library in _RUNTIME or file.startswith(self._ours):
            return None
        if file.endswith((".py", ".pyc")):
            # The environment itself may lie in the working tree, as `.venv` does.
            is_ours = file.startswith(f"{os.path.realpath(job.checkout)}/")
            return None if is_ours and "/site-packages/" not in file else self._as_module(file)
        return (".cpython-" in file or ".abi3." in file) * self._as_module(file) or self._as_c(file)

    def _as_module(self, file: str) -> str:
        package = package_of(file)
        for overlay in _folders(OVERLAYS):
            if package in (overlay / "hook/built").read_text("utf-8").split():
                return f"it loaded {file}, {_NOT_BUILT}: does a child process run `python -I`?"
        for source, names in self.setting.job.changed.items():
            if source.endswith(".py") and package in names:
                advice = "build it from `versions: [.]`, or import it from the repository"
                return f"it loaded {file}, {_UNSEEN.format(source)}: {advice}"
        return ""

    def _as_c(self, file: str) -> str:
        for source, names in self.setting.job.changed.items():
            is_copy = not source.endswith(".py") and self._defines(file, symbols.EXPORTED, names)
            if is_copy and not any(self._defines(b, symbols.ALL, names) for b in self._binaries):
                advice = "make the wheel, or a suite's `build`, compile that library"
                return f"it loaded {file}, {_UNSEEN.format(source)}: {advice}"
        return ""

    def _defines(self, file: str, table: int, names: Sequence[str]) -> bool:
        """Most of them, since a name may be common, or missing for its `#ifdef`."""
        known = self._functions(file, table)
        return 2 * sum(not known.isdisjoint(name.split()) for name in names) > len(names)

    @functools.cached_property
    def _builds(self) -> list[Path]:
        trees = (
            Path(suite.tree).parent for suite in self.setting.job.suites.values() if suite.tree
        )
        return [folder.resolve() for folder in (*_folders(OVERLAYS), *trees)]

    @functools.cached_property
    def _binaries(self) -> list[str]:
        files = (str(file) for folder in self._builds for file in folder.rglob("*"))
        return [file for file in files if ".so" in file or os.access(file, os.X_OK)]

    @functools.cached_property
    def _ours(self) -> tuple[str, ...]:
        """How the paths of the builds, of a suite's copy of them and of our own tools start."""
        folders = filter(None, (*self._builds, self.setting.toolkit, self.setting.job.tools))
        copies = os.path.realpath(os.path.join(tempfile.gettempdir(), "leakmatrix-"))
        return (copies, *(f"{os.path.realpath(folder)}/" for folder in folders))
