"""The words of a site. Each is spelled in the code of a loaded module, so none is data.

Even the name of an attribute, a class or a module may have been made from data at run time.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import sys
import types
import warnings
from collections.abc import Iterator

PROBE = os.path.dirname(os.path.dirname(__file__))
HIDDEN = "<name>"
GENERATED = "generated code"
IMMUTABLE_TYPE, HEAP_TYPE = 1 << 8, 1 << 9  # a class that Python code makes has only the second


def is_ours(file: str) -> bool:
    return file.startswith(PROBE + "/")


@functools.cache
def identifier(name: str) -> str:
    return name if name.isidentifier() and any(_spells(f, name) for f in _files()) else HIDDEN


def module_name(name: str) -> str:
    if not (file := _file_of(sys.modules.get(name))):
        return _dotted(name)
    is_own = f"/{name.replace('.', '/')}" in file
    return name if is_own else os.path.basename(file).partition(".")[0]


def type_name(kind: type) -> str:
    module, name = str(getattr(kind, "__module__", "builtins")), kind.__qualname__
    if kind.__flags__ & (IMMUTABLE_TYPE | HEAP_TYPE) == HEAP_TYPE:
        if HIDDEN in _dotted(name):
            return f"subclass of {type_name(kind.__mro__[1])}"
        module = module if module == "builtins" else module_name(module)
    return name if module == "builtins" else f"{module}.{name}"


def place(file: str, line: int) -> str:
    """A line of Python. Its path starts at its package, and so has no folder of this machine."""
    return f"{short}:{line}" if (short := _short_path(file)) else GENERATED


def call(function: str, file: str, line: int) -> str:
    return f"{function} at {place(file, line)}" if _short_path(file) else GENERATED


@functools.cache
def _short_path(file: str) -> str | None:
    if file.startswith("<frozen "):
        return file
    if not (file.endswith(".py") and os.path.isfile(file)):
        return None
    package = module_name(_files().get(file, "")).count(".") + file.endswith("/__init__.py")
    return "/".join(file.split("/")[-1 - package :])


def _dotted(name: str) -> str:
    return ".".join(part if part == "<locals>" else identifier(part) for part in name.split("."))


def _file_of(module: object) -> str | None:
    if not issubclass(type(module), types.ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")  # which wakes no lazy one
    return file if type(file) is str else None


def _files() -> dict[str, str]:
    """Each loaded module's name by its file: the newest first, but the libraries' last."""
    modules = reversed([*sys.modules.items()])
    files = {file: name for name, module in modules if (file := _file_of(module))}
    return dict(sorted(files.items(), key=lambda each: "/lib/python3" in each[0]))


def _spells(file: str, name: str) -> bool:
    unmangled = name.rpartition("__")[2] or name
    with contextlib.suppress(OSError, ValueError, SyntaxError), open(file, "rb") as opened:
        text = mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ)
        if file.endswith(".so"):
            return text.find(name.encode() + b"\0") >= 0
        return text.find(unmangled.encode()) >= 0 and name in _identifiers(file)
    return False


@functools.cache
def _identifiers(file: str) -> frozenset[str]:
    def within(code: types.CodeType) -> Iterator[str]:
        for name in (*code.co_names, *code.co_varnames, *code.co_cellvars, code.co_name):
            yield from name.split(".")
        for constant in code.co_consts:
            if type(constant) is types.CodeType:
                yield from within(constant)

    with open(file, "rb") as source, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return frozenset(within(compile(source.read(), file, "exec", dont_inherit=True)))
