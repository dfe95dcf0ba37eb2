"""A local working tree: which of its files count, and a copy of them. The tree is only read."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError
from leakmatrix.images import store
from leakmatrix.images.git import git

_BUILD_FOLDERS = {"build", "builddir", "_skbuild", "dist", "target"}  # beside a project's file
_PROJECT_FILES = {"pyproject.toml", "setup.py", "CMakeLists.txt", "Cargo.toml", "meson.build"}
_CACHE_FOLDERS = {".git", ".hg", ".nox", ".tox", ".eggs", "__pycache__", "CMakeFiles"}
_FOLDER_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"}
_PRODUCTS = ("*.o", "*.pyc", "*.log", "nohup.out", "*.cpython-*.so", "*.abi3.so")
_LONG_AGO = (400_000_000, 400_000_000)  # yet after 1980, where a wheel's dates begin


@dataclass(frozen=True)
class Snapshot:
    """A tree's sources at one moment, so that an edit during a run is not half seen."""

    digest: str
    top: Path  # with the repository's history, from which versions are derived
    project: Path  # within `top`

    def copy(self, to: Path) -> Path:
        return shutil.copytree(self.top, to) / self.project


_taken: dict[tuple[Path, str], Snapshot] = {}
_taking = threading.Lock()


def snapshot(tree: Path) -> Snapshot:
    files = _files(tree)
    key = (tree, _digest_of(tree, files))
    with _taking:
        if key not in _taken:
            _taken[key] = _take(tree, files)
    return _taken[key]


def _take(tree: Path, files: list[str]) -> Snapshot:
    to, project = store.scratch_of_run() / uuid.uuid4().hex, Path()
    if top := _repository(tree):
        git("clone", "--quiet", "--shared", "--no-checkout", "--", top, to)
        git("-C", to, "read-tree", "HEAD")
        project = tree.resolve().relative_to(top)
    (to / project).mkdir(parents=True, exist_ok=True)
    for name in files:
        target = to / project / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, target)
        target.chmod(0o755 if _is_executable(tree / name) else 0o644)
        if _is_product(tree / name) or _BUILD_FOLDERS.intersection(Path(name).parts):
            os.utime(target, _LONG_AGO)  # committed, but it must not pass for up to date
    return Snapshot(_digest_of(to / project, files), to, project)


def _digest_of(tree: Path, files: list[str]) -> str:
    return store.digest(
        [
            (os.fsencode(name), _is_executable(tree / name), store.file_digest(tree / name))
            for name in files
        ]
    )


def _files(tree: Path) -> list[str]:
    """What git tracks, and every other file but what git ignores and what tools leave behind."""
    tracked: set[str] = set()
    ignored: set[str] = set()
    if _repository(tree):
        listing = ("-C", tree, "ls-files", "-z")
        tracked = set(git(*listing, "--recurse-submodules").split("\0"))
        others = git(*listing, "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = {name.rstrip("/") for name in others.split("\0")}
    found = {str(path.relative_to(tree)) for path in _walk(tree, tree, ignored, ())}
    return sorted(name for name in found | tracked if (tree / name).is_file())


def _walk(tree: Path, folder: Path, ignored: set[str], above: tuple[Path, ...]) -> Iterator[Path]:
    """Links are followed, so that an edit to what they point at counts."""
    above = (*above, folder.resolve())
    names = set(os.listdir(folder))
    if folder != tree and _is_a_tools_folder(above[-1], names):
        return
    for name in names - _CACHE_FOLDERS:
        path = folder / name
        if str(path.relative_to(tree)) in ignored:
            continue
        if not path.is_dir():
            if not any(map(path.match, _PRODUCTS)):
                yield path
        elif not (
            path.resolve() in above
            or name.endswith(".egg-info")
            or (name in _BUILD_FOLDERS and names & _PROJECT_FILES and not _is_package(path))
        ):
            yield from _walk(tree, path, ignored, above)


def _repository(tree: Path) -> Path | None:
    """The top of the git repository that has commits and tracks something in `tree`."""
    try:
        git("-C", tree, "rev-parse", "--verify", "HEAD")
        if git("-C", tree, "ls-files"):
            return Path(git("-C", tree, "rev-parse", "--show-toplevel").removesuffix("\n"))
    except BuildError:
        pass
    return None


def _is_a_tools_folder(folder: Path, names: set[str]) -> bool:
    """An environment, a cache or our own results, which would make every run a new build."""
    results = {"table.json", "junit.xml"} <= names or any(".leakmatrix" in name for name in names)
    return results or bool(names & _FOLDER_MARKS) or folder == cache_dir("").resolve()


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _is_product(path: Path) -> bool:
    from_cython = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
    return from_cython or path.suffix in (".o", ".so", ".a")
