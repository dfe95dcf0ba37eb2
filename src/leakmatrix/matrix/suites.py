"""A library's `tests`, which are pytest's files, folders and test ids, and its `suites`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Suite
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.keys import SuiteKeys
from leakmatrix.matrix.paths import existing_path
from leakmatrix.matrix.spelling import hint
from leakmatrix.model.names import TEST_FILES

_SETTINGS = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_USUAL_PATHS = {"gtest": None, "ctest": "build", "go": "./..."}  # by kind
_OTHER_NAMES = {"googletest": "gtest", "cmake": "ctest", "gotest": "go", "golang": "go"}


def read_suites(entries: Sequence[SuiteKeys]) -> tuple[Suite, ...]:
    """One with no `build` has that of the one before it. Among several, rows say whose they are."""
    suites: dict[Path, Suite] = {}
    build = None
    for keys in entries:
        kind, folder = keys.kind.read(_kind), keys.node.folder
        if not (text := keys.path.text() if keys.path else _USUAL_PATHS[kind]):
            raise keys.node.error("a GoogleTest suite needs a `path`: its binary")
        path = Path(os.path.normpath(folder / os.path.expanduser(text.replace("\\", "/"))))
        if path in suites:
            raise keys.node.error(f"two suites have the path {text!r}")
        if (real := path.resolve()).is_relative_to(folder) and not path.is_relative_to(folder):
            path = real
        is_outside = os.path.isabs(text) and not path.is_relative_to(folder)
        build = "\n".join(keys.build) or (None if is_outside else build)
        if is_outside and (build or kind == "go"):
            raise keys.nodes["path"].error(
                "each version is built in its own copy of the project, so `path` must lie in "
                "there: spell it from the matrix's folder"
            )
        own = build or ("" if kind == "go" else None)  # we compile Go's tests ourselves
        suites[path] = Suite(kind=kind, build=own, path=path, folder=folder)
    if len(suites) == 1:
        return tuple(suites.values())
    return tuple(replace(suite, prefix=f"{suite.spelling}::") for suite in suites.values())


def _kind(text: str) -> str:
    kind = "".join(filter(str.isalpha, text.lower()))
    if (kind := _OTHER_NAMES.get(kind, kind)) not in _USUAL_PATHS:
        advice = "; pytest's go under `tests`" if kind == "pytest" else hint(kind, _USUAL_PATHS)
        raise UsageError(f"{text!r} is not gtest, ctest or go{advice}")
    return kind


def read_tests(nodes: Iterable[Node]) -> dict[Path, tuple[str, ...]]:
    """Each file, with what follows `::` in its ids. An empty name is the whole file."""
    found: dict[Path, tuple[str, ...]] = {}
    for node in nodes:
        text, _, name = node.text().partition("::")
        with node.blamed():
            for file in _files(existing_path(text, node.folder), name):
                found[file] = (*found.get(file, ()), name)
    return found


def _files(path: Path, name: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    if name:
        raise UsageError(f"{path} is a folder: a test's id starts with its file")
    files = sorted({file for pattern in TEST_FILES for file in path.rglob(pattern)})
    files = [f for f in files if not any(part[0] == "." for part in f.relative_to(path).parts)]
    if not files:
        raise UsageError(f"{path} holds no test_*.py and no *_test.py")
    return files


def root_of(file: Path) -> Path:
    """The folder that holds all that pytest reads for a file: settings, conftest.py, packages."""
    root = file.parent
    for folder in file.parents[:-1]:
        if any((folder / name).is_file() for name in _SETTINGS):
            return folder
        if (folder / "conftest.py").is_file() or (folder / "__init__.py").is_file():
            root = folder
    return root
