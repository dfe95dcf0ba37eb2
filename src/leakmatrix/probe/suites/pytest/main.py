"""The measured process for a pytest test. A step is one run, with its function's fixtures."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from leakmatrix.probe.worker import loop
from leakmatrix.probe.worker.forking import Start
from leakmatrix.probe.worker.imports import write_imports
from leakmatrix.probe.worker.loading import Serve


class CellFirst:
    """Keeps a working tree beside the tests from shadowing the version that the cell holds.

    Before each import it moves what has been added to the path last. Tests that lie inside the
    library's package still come from the working tree, whether or not the cell has a copy.
    """

    def __init__(self, test: Path) -> None:
        self._own = set(sys.path)
        root = next(folder for folder in test.parents if not (folder / "__init__.py").is_file())
        packages = [folder for folder in test.parents if root in folder.parents]
        modules = [test.with_suffix(""), *(package / "conftest" for package in packages)]
        modules += [package for package in packages if package.name in ("test", "tests")]
        self._folders = {".".join(m.relative_to(root).parts): str(m.parent) for m in modules}

    def pytest_load_initial_conftests(self) -> None:
        sys.meta_path.sort(key=lambda finder: finder is not self)  # ahead of pytest's own

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        sys.path.sort(key=lambda entry: entry not in self._own)
        if path and (folder := self._folders.get(name)) and folder not in path:
            return PathFinder.find_spec(name, [folder])
        return None


def run(
    path: str,
    names: list[str],
    entry: int | str,
    options: list[str],
    devices: list[str],
    tools: str | None,
    asking: tuple[str, list[str], list[str]] | None,
    imports: str,
    serve: Serve,
) -> None:
    """Announce the file's tests, and run the one at that place or name."""
    start = Start(entry)
    scratch, arguments = os.getcwd(), [*options, path]
    plugins: list[object] = []
    if asking:
        folder, arguments, sys.path[:] = asking
        os.chdir(folder)
    else:
        sys.path[:] = filter(None, [*sys.path, tools])
        sys.meta_path.insert(0, finder := CellFirst(Path(path)))
        plugins.append(finder)
    try:
        import pytest
    except ImportError:
        raise loop.Misfit("the cell has no pytest, and none could be fetched for it") from None
    from leakmatrix.probe.suites.pytest.missing import Startup, before_tests
    from leakmatrix.probe.suites.pytest.steps import Repeater

    own = ["-o", f"cache_dir={scratch}/cache"]

    def serve_and_list(step: Callable[[], object]) -> None:
        try:
            serve(step)
        finally:
            write_imports(imports)

    repeater = Repeater(path, names, start, scratch, devices, serve_and_list)
    startup, code = Startup(), 1
    with suppress(ImportError):  # of a plugin, which `startup` has noted
        code = int(pytest.main([*own, *arguments], plugins=[*plugins, repeater, startup]))
    why = " ".join(startup.error.split())[:300] or f"it exited with {code}"
    raise loop.Misfit(before_tests(startup.error) or f"pytest did not come to the test: {why}")


def main(serve: Serve = loop.serve) -> None:
    loop.conclude(lambda: run(**json.loads(sys.argv[1]), serve=serve))
