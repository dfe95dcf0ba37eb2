"""The names that the host and the probe share, and the patterns that match a scenario's."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase

LIBRARY = "libleakmatrix.so"  # all of probe/native/*.c
TEST_FILES = ("test_*.py", "*_test.py")  # pytest's defaults
# Variables that list, for the probe, the folders of what was built inside a cell.
OVERLAYS, BUILT_LIBRARIES = "LEAKMATRIX_OVERLAYS", "LEAKMATRIX_BUILT_LIBRARIES"


def library_name(file: str) -> str | None:
    """`foo` of a shared library's file, `libfoo.so.1.2`."""
    return found[1] if (found := re.fullmatch(r"lib([^.]+)\.so(\.\d+)*", file)) else None


def package_of(file: str) -> str:
    """The outermost package of a module's source, bytecode or extension, or else its own name."""
    path = file.replace("/__pycache__/", "/")
    while os.path.exists(os.path.join(os.path.dirname(path), "__init__.py")) and path != "/":
        path = os.path.dirname(path)
    return os.path.basename(path).partition(".")[0]


def spelled(pattern: str, name: str) -> bool:
    """`*` is the only wildcard, since brackets and question marks occur in names."""
    if "*" not in pattern:
        return pattern == name
    return fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def selects(pattern: str, scenario: str) -> bool:
    """A test's id also selects its parameters' cases, and a class's id its tests."""
    forms = (pattern, f"{pattern}[*]", f"{pattern}::*")
    return any(spelled(form.casefold(), scenario.casefold()) for form in forms)
