"""Makes every Python process of a cell import an overlay's modules from the overlay alone.

Coming first on the path is not enough: an editable install may have a finder of its own.
"""

from __future__ import annotations

import importlib.util
import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Overlay:
    def __init__(self, hook: str) -> None:
        self.site = os.path.join(os.path.dirname(hook), "site")
        with open(f"{hook}/built", "rb") as built, open(f"{hook}/lacking", "rb") as lacking:
            self.built, self.lacking = (set(f.read().decode().split()) for f in (built, lacking))
        self._prefixes = tuple(f"{name}." for name in self.built | self.lacking)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self.lacking:  # only the environment's copy has it
            raise ModuleNotFoundError(f"the wheel that was built has no module {name}", name=name)
        if name in self.built:
            return PathFinder.find_spec(name, [os.path.join(self.site, *name.split(".")[:-1])])
        return None

    def hide_from(self, finder: Any) -> None:
        """It would serve a submodule that only its own copy has, and may even rebuild that."""
        find = finder.find_spec

        def find_others(name: str, *more: object, **named: object) -> object:
            return None if name.startswith(self._prefixes) else find(name, *more, **named)

        finder.find_spec = find_others


def install(hook: str) -> None:
    overlay = Overlay(hook)
    for finder in sys.meta_path:
        if finder is not PathFinder and hasattr(finder, "find_spec"):
            overlay.hide_from(finder)
    sys.meta_path.insert(0, overlay)
    later = sys.path[sys.path.index(hook) + 1 :]
    sys.path[:] = [overlay.site, *(each for each in sys.path if each not in (hook, overlay.site))]
    site.addsitedir(overlay.site)
    # The one that this file has displaced.
    if (spec := PathFinder.find_spec("sitecustomize", later)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.path.exists(os.path.join(os.path.dirname(__file__), "built")):
    install(os.path.dirname(__file__))
