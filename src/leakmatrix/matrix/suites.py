"""A library's `tests`: pytest's files, folders and test ids."""

from collections.abc import Iterable
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.paths import existing_path
from leakmatrix.model.names import TEST_FILES

_SETTINGS = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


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
