"""What a file needs to run with no matrix: by its PEP 723 header, `%pip` lines and imports."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from leakmatrix.errors import UsageError
from leakmatrix.matrix import notebook
from leakmatrix.matrix.imports import source_of
from leakmatrix.matrix.values import project_of

PYTHONS = ("3.12", "3.11", "3.13", "3.10", "3.14", "3.9")  # the preferred one first
_HEADER = re.compile(r"^# /// script *\n((?:#(?: .*)?\n)*?)# /// *$", re.M)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?([<>=!~]=?[\w.*+!]+,?)*")


class _Uv(msgspec.Struct):
    sources: dict[str, object] = {}


class _Tool(msgspec.Struct):
    uv: _Uv = msgspec.field(default_factory=_Uv)


class _Header(msgspec.Struct, rename="kebab"):
    dependencies: list[str] = []
    requires_python: str = ""
    tool: _Tool = msgspec.field(default_factory=_Tool)


@dataclass(frozen=True, kw_only=True)
class Declared:
    requirements: tuple[str, ...]  # as they were written, so one may hold a secret
    python: SpecifierSet
    pinned: str | None  # the version of the library that it names


def declared(file: Path, given: Sequence[str] = (), library: str = "") -> Declared:
    """A `given` requirement replaces the file's own, and the `library` has versions of its own."""
    source = source_of(file)
    header, python = _header(source, file)
    own = [*_installed_by(source), *header.dependencies]
    settled = {*map(project_of, [*given, library])}
    if elsewhere := {*map(project_of, header.tool.uv.sources)} - settled:
        name = min(elsewhere)  # which on PyPI may be a stranger's
        raise UsageError(f"{file}: tool.uv.sources is not read: pass --with '{name} @ SOURCE'")
    kept = (text for text in own if project_of(text) not in settled)
    pins = (re.search(r"==\s*([\w.+!]+)", t) for t in own if project_of(t) == project_of(library))
    pinned = next((pin[1] for pin in pins if pin), None)
    return Declared(requirements=(*kept, *given), python=python, pinned=pinned)


def allowed(requires: str | None) -> tuple[str, ...]:
    """The Pythons that a `requires-python` takes."""
    try:
        return tuple(p for p in PYTHONS if SpecifierSet(requires or "").contains(f"{p}.99"))
    except InvalidSpecifier:
        return PYTHONS


def _header(source: str, file: Path) -> tuple[_Header, SpecifierSet]:
    found = _HEADER.search(source)
    if not found and re.search(r"^# /// script *$", source, re.M):
        raise UsageError(f"{file}: `# /// script` must be followed by comments, up to `# ///`")
    above = "\n" * source.count("\n", 0, found.start(1)) if found else ""  # for an error's line
    try:
        table = tomllib.loads(above + re.sub(r"(?m)^# ?", "", found[1]) if found else "")
        header = msgspec.convert(table, _Header)
        return header, SpecifierSet(header.requires_python)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, InvalidSpecifier) as error:
        raise UsageError(f"{file}: its `# /// script` header is not valid: {error}") from error


def _installed_by(source: str) -> Iterator[str]:
    """What a notebook's `pip install` lines take from the usual index."""
    for line in re.findall(rf"{notebook.INSTALL}.*?\bpip[\d.]* +install +(.*)", source):
        words = [word.strip("'\"") for word in re.split(r" [#|&;]| [12]?> ?[/&]", line)[0].split()]
        if not any(re.match(r"-[irfect]|--(extra-)?index|--find|--requ|--edit", w) for w in words):
            yield from (w for w in words if _REQUIREMENT.fullmatch(w) and not w.endswith(".whl"))
