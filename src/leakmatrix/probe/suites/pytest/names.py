"""The names that the pytest plugin shares with the measured process."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import pytest

MARKER = "leakmatrix"
MARKER_HELP = (
    f"{MARKER}(budget=None, timeout=None, memory=None, steps=None): "
    "repeat this test in a fresh process, and fail it unless it is clean"
)
WORKER = "leakmatrix-worker"  # the name of the plugin that drives a measured process


_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_PYOPENCL = r"<pyopencl\.(?:Device|Platform) '.*?'>"


def name_in_file(item: pytest.Item) -> str:
    """What follows the file in a test's id, without what other plugins have added."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([*classes, item.name])


def row_names(items: Sequence[pytest.Item], devices: Sequence[str]) -> dict[pytest.Item, str]:
    """Names that are the same on every ICD. Tests that only a device tells apart are numbered."""
    spellings = sorted(filter(None, devices), key=len, reverse=True)
    of_this_machine = re.compile("|".join([_PYOPENCL, *map(re.escape, spellings)]))
    names: dict[pytest.Item, str] = {}
    seen: Counter[str] = Counter()
    for item in items:
        test, bracket, parameters = name_in_file(item).partition("[")
        name = test + bracket + of_this_machine.sub("device", _ADDRESS.sub("", parameters))
        seen[name] += 1
        names[item] = name if seen[name] == 1 else f"{name[:-1]}-{seen[name]}]"
    return names
