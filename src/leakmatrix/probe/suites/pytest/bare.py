"""Repeats a test that has nothing to set up or tear down, without pytest's three phases.

They and their reports take several times as long as a short test itself.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import pytest

PHASES = ("setup", "call", "teardown", "makereport")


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
    """A plugin, which learns the test's arguments in its first run."""

    arguments: dict[str, object] | None = None

    def pytest_runtest_call(self, item: Any) -> None:
        self.arguments = dict(item.funcargs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool | None:
        if self.arguments is None:
            return None
        if item.funcargs is not self.arguments:
            item.funcargs = self.arguments
            os.environ["PYTEST_CURRENT_TEST"] = f"{item.nodeid} (call)"
            sys.unraisablehook = sys.__unraisablehook__  # pytest's keeps them until a phase ends
        call = pytest.CallInfo.from_call(item.runtest, "call")
        if call.excinfo:
            report = item.ihook.pytest_runtest_makereport(item=item, call=call)
            item.ihook.pytest_runtest_logreport(report=report)
        return True
