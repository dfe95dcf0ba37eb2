"""The source files that a change touches, and the names by which a copy of each is known.

In an environment that we did not build, probe/meters/built.py looks for such copies.
"""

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


def changed_sources(base: Checkout, commit: str) -> dict[str, tuple[str, ...]]:
    """For a module, its top-level package. For C or C++, some functions that the base defines."""
    changed = Repository(base.top).ask("diff", "--name-only", "--no-renames", "-z", commit, "--")
    found = ((name, tuple(_names(base, name))) for name in changed.split("\0"))
    return dict(islice((each for each in found if each[1]), MOST_FILES))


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
