"""All that pytest remembers of a test's run, which would grow like a leak if the test is repeated.

Most of it has no public name. tests/causes/test_plugin.py has a case for each part.
"""

from __future__ import annotations

import inspect
import os
import shutil
from typing import Any


class Ledger:
    def __init__(self, temporary: str) -> None:
        self.fixtures: set[Any] = set()
        self._temporary = temporary
        self._folders: set[str] | None = None
        self._markers: list[Any] = []
        self._properties: list[Any] = []

    def open(self, item: Any) -> None:
        self._markers, self._properties = [*item.own_markers], [*item.user_properties]

    def forget(self, item: Any) -> None:
        item._report_sections.clear()
        item.own_markers[:], item.user_properties[:] = self._markers, self._properties
        if item.cls:  # each run gets a new `self`, as each test does
            vars(item).pop("_instance", None)
            item._obj = None
        config = item.config
        config.hook.pytest_warning_recorded._call_history.clear()
        if terminal := config.pluginmanager.get_plugin("terminalreporter"):
            terminal.stats.clear()
        for fixture in self.fixtures:
            _drop_repeats(fixture._finalizers)
        for finalizers, *_ in item.session._setupstate.stack.values():
            _drop_repeats(finalizers)
        self._remove_folders()
        getattr(getattr(config, "_tmp_path_factory", None), "_next_number", {}).clear()

    def _remove_folders(self) -> None:
        """Then each run's tmp_path has the same name: Python and libc keep names for ever."""
        found = set(os.listdir(self._temporary)) if os.path.isdir(self._temporary) else set()
        if self._folders is None:
            self._folders = found  # those of the first run may belong to a wider fixture
        for name in found - self._folders:
            shutil.rmtree(os.path.join(self._temporary, name), ignore_errors=True)


def _drop_repeats(finalizers: list[Any]) -> None:
    """Each use of a fixture asks the wider ones, once more, to finish it before themselves."""
    if len(finalizers) > 1:
        unique: dict[object, Any] = {}
        for place, finalizer in enumerate(finalizers):
            unique.setdefault(_finished_by(finalizer) or place, finalizer)
        finalizers[:] = unique.values()


def _finished_by(finalizer: Any) -> object:
    """The fixture that a finalizer of pytest's own finishes; None for one of the user's."""
    function = getattr(finalizer, "func", finalizer)
    name = getattr(function, "__qualname__", "")
    if name == "FixtureRequest._schedule_finalizers.<locals>.<lambda>":  # pytest 7
        return inspect.getclosurevars(function).nonlocals["fixturedef"]
    return function.__self__ if name == "FixtureDef.finish" else None
