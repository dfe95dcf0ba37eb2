"""What can be seen of the library in a folder, without running any of its code."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from leakmatrix.errors import UsageError
from leakmatrix.model.names import TEST_FILES
from leakmatrix.starter import metadata, pytest_needs
from leakmatrix.starter.metadata import at
from leakmatrix.starter.native import Native, native_in
from leakmatrix.starter.pytest_needs import TEST_GROUPS, by_name
from leakmatrix.text import decode

_TEST_FOLDERS = ("tests", "test", "testing")
_NOT_THE_LIBRARY = {
    *("doc", "docs", "examples", "benchmarks", "contrib", "build", "dist", "node_modules"),
    *("__pycache__", "site-packages"),
}
_NATIVE = {".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".go"}
_PYTHONS = ("3.12", "3.13", "3.14", "3.11", "3.10", "3.9")  # the first that it allows
_LARGEST = 1 << 20  # bytes read of one file


@dataclass(frozen=True)
class Signs:
    """How the use of one API shows."""

    suffixes: tuple[str, ...]
    packages: str  # a pattern for the names of requirements
    python: str  # a pattern for the text of a Python file
    native: str  # and for that of any other source


# A guarded or optional import is indented, and does not make the library need the API.
OPENCL = Signs(
    suffixes=(".cl",),
    packages=r"pyopencl|loopy|arraycontext",
    python=r"(?m)^(import|from) pyopencl\b|\bclGetPlatformIDs\b",
    native=r"""#\s*include\s*[<"](CL|OpenCL)/""",
)
CUDA = Signs(
    suffixes=(".cu", ".cuh"),
    packages=r"cupy(-.*)?|pycuda|cuda-.*|numba-cuda|triton|nvidia-cu.*|.*-cu1\d",
    python=r"(?m)^(import|from) (cupy|pycuda|cuda|triton|numba\.cuda)\b"
    r"|^from numba import .*\bcuda\b"
    r"""|\bcuInit\b|\.cuda\(\)|device=["']cuda""",
    native=r"""#\s*include\s*[<"]cuda(_runtime(_api)?)?\.h""",
)
APIS = {"OpenCL": OPENCL, "CUDA": CUDA}


@dataclass(frozen=True, kw_only=True)
class Seen:
    name: str
    tests: tuple[str, ...]  # files and folders
    module: str | None  # the one to import
    extra: str | None  # with what the tests need
    requirements: tuple[str, ...]  # what they need, where that is no extra
    python: str
    apis: tuple[str, ...]
    native: Native | None  # a CMake project or a Go module, where there is no Python to test

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        project, name = _pyproject(folder), name_in(folder)
        if not (name or any((folder / file).is_file() for file in ("CMakeLists.txt", "go.mod"))):
            return None
        sources = list(_sources(folder))
        keys = pytest_needs.configuration(partial(_read, folder), project)
        tests = _tests(folder, keys.get("testpaths", []), sources) if name else ()
        native = None if tests else native_in(folder, sources, _start_of)
        if not (name := native.name if native else name):
            return None
        needs = {*by_name(at(project, "project", "dependencies") or []), canonicalize_name(name)}
        extras = at(project, "project", "optional-dependencies") or {}
        wanted = by_name(_for_tests(folder, project, keys, tests, sources) if not native else ())
        return cls(
            name=name,
            tests=tests,
            module=_module(folder, name),
            extra=next((key for key in TEST_GROUPS if key in extras and not native), None),
            requirements=tuple(text for each, text in wanted.items() if each not in needs),
            python=_python(metadata.required_python(partial(_read, folder))),
            apis=tuple(api for api, signs in APIS.items() if _uses(signs, needs, sources)),
            native=native,
        )


def name_in(folder: Path) -> str | None:
    """The name of the package that this folder builds, if it builds one."""
    _pyproject(folder)  # which says if it is broken
    name = metadata.name(partial(_read, folder))
    if not name and (folder / "setup.py").is_file():  # it computes the name, so this is a guess
        name = re.sub(r"[^A-Za-z0-9._]+", "-", folder.resolve().name).strip("-._")
    return name or None


def _pyproject(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(folder, "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{folder / 'pyproject.toml'} is not valid TOML: {error}") from error


def _python(required: str | None) -> str:
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(required or "")
        return next((each for each in _PYTHONS if f"{each}.99" in allowed), _PYTHONS[0])
    return _PYTHONS[0]


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        if here != folder and {"pyvenv.cfg", "conda-meta", ".git"} & {*folders, *names}:
            folders.clear()  # an environment, or another project
            continue
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_THE_LIBRARY)
        yield from (here / name for name in sorted(names))


def _uses(signs: Signs, requirements: set[str], sources: list[Path]) -> bool:
    patterns = {".py": signs.python} | dict.fromkeys(_NATIVE, signs.native)
    return any(re.fullmatch(signs.packages, name) for name in requirements) or any(
        file.suffix in signs.suffixes
        or (file.suffix in patterns and re.search(patterns[file.suffix], _start_of(file)))
        for file in sources
    )


def _tests(folder: Path, named: list[str], sources: list[Path]) -> tuple[str, ...]:
    """The paths that pytest is set to, or else each folder of tests and each test outside one."""
    found = [f for f in sources if any(map(f.match, TEST_FILES))]
    paths = [folder / path for path in named]
    paths = [path for path in paths if any(file.is_relative_to(path) for file in found)]
    for file in () if paths else found:
        above = [each for each in file.relative_to(folder).parents if each.name in _TEST_FOLDERS]
        paths.append(folder / above[-1] if above else file)
    return tuple(dict.fromkeys(str(path.relative_to(folder)) for path in paths))


def _for_tests(
    folder: Path,
    project: dict[str, Any],
    keys: dict[str, list[str]],
    tests: tuple[str, ...],
    sources: list[Path],
) -> list[str]:
    listed, code = [], []
    for file in sources:
        inner = file.relative_to(folder)
        if file.suffix == ".txt" and "requirements" in str(inner):
            listed += _read(folder, str(inner)).splitlines()
        elif file.suffix == ".py" and any(map(inner.is_relative_to, ("conftest.py", *tests))):
            code.append(_start_of(file))
    return pytest_needs.requirements(project, keys, listed, "\n".join(code))


def _module(folder: Path, name: str) -> str | None:
    places = [folder, folder / "src", folder / "python", folder / "lib"]
    modules = [
        *(file.parent.name for place in places for file in sorted(place.glob("*/__init__.py"))),
        *(file.stem for place in places for file in sorted(place.glob("*.py"))),
    ]
    named = [module for module in modules if canonicalize_name(module) == canonicalize_name(name)]
    others = set(modules) - {"setup", "noxfile", "conftest", *_TEST_FOLDERS, *_NOT_THE_LIBRARY}
    candidates = named or (list(others) if len(others) == 1 else [])
    return next((module for module in candidates if module.isidentifier()), None)


def _read(folder: Path, name: str) -> str:
    return decode(file.read_bytes()) if (file := folder / name).is_file() else ""


def _start_of(file: Path) -> str:
    """The signs are ASCII, and guessing the encoding of every source would take long."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(_LARGEST).decode("utf-8-sig", "replace")
    return ""
