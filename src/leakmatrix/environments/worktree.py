"""A local working tree: which of its files count, and a copy of them. The tree is only read."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leakmatrix import folders
from leakmatrix.environments import store
from leakmatrix.environments.commits import borrow
from leakmatrix.errors import BuildError
from leakmatrix.git import Repository
from leakmatrix.matrix.cells import Cell, LocalPath
from leakmatrix.matrix.icds import PROJECT_FILE
from leakmatrix.matrix.loader import Matrix
from leakmatrix.model.names import TEST_FILES

_BUILD_FOLDERS = {"build", "builddir", "_skbuild", "dist", "target"}  # beside a project's file
_PROJECT_FILES = {"pyproject.toml", "setup.py", "CMakeLists.txt", "Cargo.toml", "meson.build"}
_CACHE_FOLDERS = {".git", ".hg", ".nox", ".tox", ".eggs", "__pycache__", "CMakeFiles"}
_PRODUCTS = ("*.o", "*.pyc", "*.log", "nohup.out", "*.cpython-*.so", "*.abi3.so")
_RESULTS = (".leakmatrix.json", "junit.xml")
_REPORTS = (".json", ".xml", ".html", ".md", ".svg")
_TESTS = ("test", "tests")  # may be packages, yet are not the library
_LONG_AGO = (400_000_000, 400_000_000)  # yet after 1980, where a wheel's dates begin


@dataclass(frozen=True)
class Head:
    commit: str
    branch: str | None
    edited: frozenset[str]  # the files that differ from the commit's


@dataclass(frozen=True)
class Snapshot:
    """A tree's files at one moment, so that an edit during a run is not half seen."""

    files: Mapping[str, tuple[bool, str]]  # whether each is executable, and its digest
    top: Path  # with the repository's history, from which versions are derived
    project: Path  # within `top`
    head: Head | None

    @property
    def whole_digest(self) -> str:
        return _digest_of(self.files)

    def digest(self, matrix_files: frozenset[str] = frozenset()) -> str:
        """Changes with the library's sources, and not with the matrix, its scenarios or results."""
        names = self.sources_among(self.files, matrix_files)
        return _digest_of({name: self.files[name] for name in names})

    def sources_among(self, names: Iterable[str], matrix_files: frozenset[str]) -> list[str]:
        paths = list(map(Path, self.files))
        results = {path.parent for path in paths if path.name.endswith(_RESULTS)} - {Path()}

        def is_source(path: Path) -> bool:
            if str(path.with_name("__init__.py")) in self.files and path.parts[0] not in _TESTS:
                return True
            return not (
                str(path) in matrix_files
                or path.parts[0] == ".github"
                or any(map(path.match, TEST_FILES))  # listed or not, so that the list may change
                or (path.parent in results and path.suffix in _REPORTS)
                # A folder of scenarios may hold C files too, which the build may use.
                or (path.suffix == ".py" and matrix_files.intersection(map(str, path.parents)))
            )

        return [name for name in names if is_source(Path(name))]

    def ships_any(self, matrix_files: frozenset[str], shipped: Iterable[str]) -> bool:
        """Whether a wheel with the files `shipped` holds one that `digest` leaves out."""
        left_out = self.files.keys() - set(self.sources_among(self.files, matrix_files))
        by_name: dict[str, list[str]] = {}
        for name in left_out:
            by_name.setdefault(Path(name).name, []).append(f"/{name}")
        return any(
            name.endswith(f"/{member}") or member.endswith(name)
            for member in shipped
            for name in by_name.get(Path(member).name, ())
        )

    def copy(self, to: Path) -> Path:
        return shutil.copytree(self.top, to) / self.project


def matrix_files(cell: Cell, matrix: Matrix | None) -> frozenset[str]:
    """The files and folders of the matrix that lie in its working trees, by their names there.

    Names, so that they also hold for another checkout of the same library.
    """
    cells = (cell, *(matrix.cells if matrix else ()))
    sources = {package.source for each in cells for package in each.packages}
    trees = {source.path.resolve() for source in sources if isinstance(source, LocalPath)}
    paths = {p for c in cells for p in (*c.scenarios, *c.tests, c.script, c.icd.script) if p}
    if matrix:
        base = matrix.path.parent
        paths |= {matrix.path, base / PROJECT_FILE, *base.glob("matrix*.y*ml")}
        paths |= set(base.glob("images/*.lock"))
    return frozenset(
        str(path.relative_to(tree))
        for path in map(Path.resolve, paths)
        for tree in trees
        if tree in path.parents and path.name not in _PROJECT_FILES
    )


_taken: dict[tuple[Path, str, Head | None], Snapshot] = {}
_taking = threading.Lock()


def snapshot(tree: Path) -> Snapshot:
    top = repository_of(tree)
    names = _files(tree, in_git=bool(top))
    head = _head(tree, names) if top else None
    key = (tree, _digest_of(_read(tree, names)), head)
    with _taking:
        if key not in _taken:
            _taken[key] = _take(tree, names, top, head)
    return _taken[key]


def _take(tree: Path, names: list[str], top: Path | None, head: Head | None) -> Snapshot:
    to, project = store.scratch_of_run() / uuid.uuid4().hex, Path()
    if top and head:
        borrow(Repository(tree), head.commit, to).run("read-tree", "HEAD")
        project = tree.resolve().relative_to(top)
    (to / project).mkdir(parents=True, exist_ok=True)
    for name in names:
        target = to / project / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, target)
        target.chmod(0o755 if _is_executable(tree / name) else 0o644)
        if _is_product(tree / name) or _BUILD_FOLDERS.intersection(Path(name).parts):
            os.utime(target, _LONG_AGO)  # committed, but it must not pass for up to date
    return Snapshot(_read(to / project, names), to, project, head)


def _head(tree: Path, names: list[str]) -> Head:
    repository = Repository(tree)
    # `git diff` would write to the index.
    status = repository.run("status", "-z", "--no-renames", "--untracked-files=all", "--", ".")
    prefix = repository.ask("rev-parse", "--show-prefix")
    changes = {entry[3:].removeprefix(prefix): entry[:2] for entry in status.split("\0")[:-1]}
    counted = set(names)
    return Head(
        commit=repository.find("HEAD"),
        branch=repository.ask("symbolic-ref", "--short", "HEAD") or None,
        edited=frozenset(name for name, how in changes.items() if how != "??" or name in counted),
    )


def _read(tree: Path, names: list[str]) -> dict[str, tuple[bool, str]]:
    return {name: (_is_executable(tree / name), store.file_digest(tree / name)) for name in names}


def _digest_of(files: Mapping[str, tuple[bool, str]]) -> str:
    return store.digest([(os.fsencode(name), *state) for name, state in files.items()])


def _files(tree: Path, *, in_git: bool) -> list[str]:
    """What git tracks, and every other file but what git ignores and what tools leave behind."""
    tracked: set[str] = set()
    ignored: set[str] = set()
    if in_git:
        listing = partial(Repository(tree).run, "ls-files", "-z")
        tracked = set(listing("--recurse-submodules").split("\0"))
        others = listing("--others", "--ignored", "--exclude-standard", "--directory")
        ignored = {name.rstrip("/") for name in others.split("\0")}

    def is_ignored(path: Path) -> bool:
        return path.name in _CACHE_FOLDERS or str(path.relative_to(tree)) in ignored

    found = {
        str(path.relative_to(tree))
        for path in folders.walk(tree, lambda folder: is_ignored(folder) or _is_output(folder))
        if not (is_ignored(path) or any(map(path.match, _PRODUCTS)))
    }
    return sorted(name for name in found | tracked if (tree / name).is_file())


def repository_of(tree: Path) -> Path | None:
    """The top of the git repository that has commits and tracks something in `tree`."""
    repository = Repository(tree)
    with suppress(BuildError):  # there is no git
        if repository.find("HEAD") and repository.ask("ls-files"):
            return Path(repository.ask("rev-parse", "--show-toplevel"))
    return None


def _is_output(folder: Path) -> bool:
    """What a build or a run leaves behind, which would make every run a new build."""
    return (
        folders.is_generated(folder)
        or folder.name.endswith(".egg-info")
        or (folder / "CMakeCache.txt").exists()
        or (
            folder.name in _BUILD_FOLDERS
            and any((folder.parent / name).exists() for name in _PROJECT_FILES)
            and not (folder / "__init__.py").exists()
        )
    )


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _is_product(path: Path) -> bool:
    from_cython = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
    return from_cython or path.suffix in (".o", ".so", ".a")
