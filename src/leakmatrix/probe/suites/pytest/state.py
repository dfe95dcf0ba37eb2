"""What a test runner keeps of each run of a test, which would grow like a leak of the library's.

Most of it has no public name. tests/pytest_plugin/bookkeeping.py has a case for each part.
"""

from __future__ import annotations

import gc
import inspect
import os
import shutil
import sys
import weakref
from contextlib import suppress
from types import FrameType
from typing import Any

import pytest

from leakmatrix.probe.worker.scenarios import drain

_CALLS = ("called", "call_count", "call_args", "call_args_list", "mock_calls", "method_calls")
_AWAITS = ("await_count", "await_args", "await_args_list")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class RunnerState:
    """A plugin, which puts the runner back as it was after each run of one test."""

    def __init__(self, item: Any, temporary: str) -> None:
        self._item, self._temporary = item, temporary
        self._markers, self._properties = [*item.own_markers], [*item.user_properties]
        self._hypothesis = _hypothesis_handle(item.function)
        self._inner_test = self._hypothesis and self._hypothesis.inner_test
        self._fixtures: set[Any] = set()
        self._is_first, self._is_method = True, bool(item.cls)
        self._folders: set[str] = set()
        self._mocks: list[tuple[Any, dict[str, Any]]] = []
        self._catchers = _frames_that_catch()
        if "hypothesis" in sys.modules:
            drain(_clear_hypothesis_caches)

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        self._fixtures.add(fixturedef)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if self._is_first:
            self._mocks = [(mock, _record_of(mock)) for mock in _live_mocks()]

    def restore(self) -> None:
        item = self._item
        item._report_sections.clear()
        item.own_markers[:], item.user_properties[:] = self._markers, self._properties
        if self._is_method:  # each run gets a new `self`, as each test does
            vars(item).pop("_instance", None)
            item._obj = None
        if self._hypothesis:  # async plugins wrap it in each run
            self._hypothesis.inner_test = self._inner_test
        item.config.hook.pytest_warning_recorded._call_history.clear()
        for fixture in self._fixtures:
            _drop_repeats(fixture._finalizers)
        for finalizers, *_ in item.session._setupstate.stack.values():
            _drop_repeats(finalizers)
        while self._catchers:
            with suppress(RuntimeError):  # it still runs, in a thread
                self._catchers.pop().clear()
        self._remove_folders()
        self._restore_mocks()
        self._is_first = False

    def _remove_folders(self) -> None:
        """Then each run's tmp_path has the same name: Python and libc keep names for ever."""
        if not os.access(self._temporary, os.F_OK):  # several times quicker than isdir
            return
        found = set(os.listdir(self._temporary))
        if self._is_first:
            self._folders = found  # which may belong to a wider fixture
        for name in found - self._folders:
            shutil.rmtree(os.path.join(self._temporary, name), ignore_errors=True)
        getattr(getattr(self._item.config, "_tmp_path_factory", None), "_next_number", {}).clear()

    def _restore_mocks(self) -> None:
        """A mock that outlives a run forgets the calls of that run."""
        if self._is_first:
            before = {id(mock): record for mock, record in self._mocks}
            records = ((m, before.get(id(m)) or _blank_record(m)) for m in _live_mocks())
            self._mocks = [(m, r) for m, r in records if len(m.mock_calls) > len(r["mock_calls"])]
        for mock, record in self._mocks:
            for name, value in record.items():
                setattr(mock, name, _copy(value))


def _frames_that_catch() -> list[FrameType]:
    """Fills with those that use `pytest.raises`. Its `as` ties a frame and the error in a cycle."""
    frames, fill = [], pytest.ExceptionInfo.fill_unfilled

    def note(info: Any, caught: Any) -> None:
        fill(info, caught)
        if not (frame := caught[2].tb_frame).f_code.co_flags & _RESUMABLE:
            frames.append(frame)

    pytest.ExceptionInfo.fill_unfilled = note  # type: ignore[method-assign, assignment]
    return frames


def _live_mocks() -> list[Any]:
    modules = (sys.modules.get(name) for name in ("unittest.mock", "mock"))
    kinds = tuple(m.NonCallableMock for m in modules if m and hasattr(m, "NonCallableMock"))
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)] if kinds else []


def _record_of(mock: Any) -> dict[str, Any]:
    names = (*_CALLS, *(name for name in _AWAITS if hasattr(type(mock), name)))
    return {name: _copy(getattr(mock, name)) for name in names}


def _blank_record(mock: Any) -> dict[str, Any]:
    record = _record_of(mock).items()
    return {name: None if name.endswith("_args") else type(each)() for name, each in record}


def _copy(value: object) -> object:
    return type(value)(value) if isinstance(value, list) else value


def _hypothesis_handle(function: Any) -> Any:
    """Of a `@given` test. Its checks of time and of a single `self` do not suit repeated runs."""
    if not (settings := getattr(function, "_hypothesis_internal_use_settings", None)):
        return None
    checks = list(sys.modules["hypothesis"].HealthCheck)
    function._hypothesis_internal_use_settings = type(settings)(
        settings, deadline=None, database=None, suppress_health_check=checks
    )
    return getattr(function, "hypothesis", None)


def _clear_hypothesis_caches() -> None:
    """They fill with each new example. Found by their types, since their names come and go."""
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name.startswith("hypothesis.") else ():
            kind = type(value)
            if kind is weakref.WeakKeyDictionary:
                value.clear()
            elif kind.__module__ == "hypothesis.internal.cache":
                getattr(value, "cache", value).clear()
            elif kind.__name__ == "_lru_cache_wrapper" and value.__module__ == name:
                value.cache_clear()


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
