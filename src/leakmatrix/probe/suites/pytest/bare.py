"""Repeats a test that has nothing to set up or tear down, without pytest's three phases.

They and their reports take several times as long as a short test itself.
"""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any

import pytest

PHASES = ("protocol", "setup", "call", "teardown", "makereport")


def can_be_bare(item: Any) -> bool:
    """Whether only pytest's own bookkeeping would run around the test's function."""
    hooks = (getattr(item.ihook, f"pytest_runtest_{phase}") for phase in PHASES)
    owners = {each.function.__module__ for hook in hooks for each in hook.get_hookimpls()}
    fixtures = (each for defined in item._fixtureinfo.name2fixturedefs.values() for each in defined)
    return (
        type(item) is pytest.Function
        and all(str(owner).startswith(("_pytest.", "leakmatrix.")) for owner in owners)
        and all(each.scope != "function" or _is_parameter(each) for each in fixtures)
        and "request" not in item._fixtureinfo.argnames
        and not item.get_closest_marker("xfail")
    )


def _is_parameter(fixture: Any) -> bool:
    return getattr(fixture.func, "__name__", "") == "get_direct_param_fixture_func"


class Bare:
    """A plugin, which learns the test's arguments and warning filters in its first run."""

    def __init__(self, item: Any) -> None:
        self._item = item
        self._arguments: dict[str, object] | None = None
        self._filters: list[Any] = []

    def pytest_runtest_call(self) -> None:
        self._arguments, self._filters = dict(self._item.funcargs), [*warnings.filters]

    def repeat(self) -> bool:
        """False until pytest itself has run it."""
        item = self._item
        if self._arguments is None:
            return False
        if item.funcargs is not self._arguments:
            item.funcargs = self._arguments
            os.environ["PYTEST_CURRENT_TEST"] = f"{item.nodeid} (call)"
            sys.unraisablehook = sys.__unraisablehook__  # pytest's keeps them until a phase ends
        with warnings.catch_warnings(record=True):
            warnings.filters = [*self._filters]
            call = pytest.CallInfo.from_call(item.runtest, "call")
        if call.excinfo:
            report = item.ihook.pytest_runtest_makereport(item=item, call=call)
            item.ihook.pytest_runtest_logreport(report=report)
        return True
