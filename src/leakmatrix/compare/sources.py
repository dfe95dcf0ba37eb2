"""The source files that a change touches: which are tests, and how a copy of one is known."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from leakmatrix.compare.cells import Checkout
from leakmatrix.git import Repository
from leakmatrix.model.names import package_of

MOST_FILES, MOST_NAMES = 100, 9  # a job must fit in one argument
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")
_DEFINITION = re.compile(
    r'(?m)^(?!static\b)(?=\w)(?:[\w:*&<>," ]*[ *&])?(\w[\w:]*) ?\([^;{}]*\)[\w\s]*\{'
)
_OF_TESTS = re.compile(r"(?i)(^|[/_.-])(unit)?test(s|ing|data)?[/_.-]|(?-i:Tests?\.)")
_DEFINES_TESTS = re.compile(rb"(?m)^\s*(TYPED_)?TEST(_[FP])?\s*\(|^func Test")


def native_tests(base: Checkout, commit: str) -> list[Path]:
    """What the base needs of the change to build its new GoogleTest and Go tests.

    That is nothing if the tests are all the code there is, since they are then what is compared.
    """
    clone = Repository(base.top)
    code = clone.ask("ls-files", "-z", *(f"*{end}" for end in (*_COMPILED, ".h", ".hpp", ".go")))
    if all(map(_OF_TESTS.search, filter(None, code.split("\0")))):
        return []
    new, tests, lists = [], [], []
    for name in (name for name in _changed(base, commit) if (base.top / name).is_file()):
        file, is_go = base.top / name, name.endswith(".go")
        if file.name == "CMakeLists.txt":
            lists.append(file)
        elif name.endswith("_test.go") if is_go else _OF_TESTS.search(name):
            new += [file] * (not base.path(file).exists())
            tests += [file] * bool(_DEFINES_TESTS.search(file.read_bytes()))
    # As for pytest, new helpers come along and changed ones do not.
    lists = [each for each in lists if any(os.fsencode(n.stem) in each.read_bytes() for n in new)]
    return sorted({*tests, *new, *lists}) if tests else []


def changed_sources(base: Checkout, commit: str) -> dict[str, tuple[str, ...]]:
    """For a module, its top-level package. For C or C++, some functions that the base defines.

    In an environment that we did not build, probe/meters/built.py looks for copies of these.
    """
    found = ((name, tuple(_names(base, name))) for name in _changed(base, commit))
    return dict(islice((each for each in found if each[1]), MOST_FILES))


def _changed(base: Checkout, commit: str) -> list[str]:
    """`git diff` would write to the index."""
    clone = Repository(base.top)
    committed = clone.ask("diff-tree", "-r", "--name-only", "-z", commit, "HEAD").split("\0")
    edited = clone.ask("status", "-z", "--no-renames", "--untracked-files=all").split("\0")
    return sorted({*committed, *(entry[3:] for entry in edited)} - {""})


def _names(base: Checkout, name: str) -> Iterator[str]:
    file = base.folder / name
    if file.suffix == ".py":
        yield from {package_of(str(base.top / name))} - sys.stdlib_module_names
    elif file.suffix in _COMPILED and file.is_file():
        yield from islice(_functions(file), MOST_NAMES)


def _functions(file: Path) -> Iterator[str]:
    """Each in all the ways that its symbol may end, with spaces between them."""
    text = file.read_text("utf-8", "replace")
    spaces = dict.fromkeys(re.findall(r"\bnamespace +(?:\w+::)*(\w+)\s*\{", text))
    for name in dict.fromkeys(_DEFINITION.findall(text)):
        *outer, function = name.split("::")
        if function not in ("main", function.upper(), *outer):  # nor a macro, nor a constructor
            qualified = (f"{each}::{function}" for each in outer[-1:] or [*spaces][:3])
            yield " ".join([*[function] * (not outer), *qualified])
