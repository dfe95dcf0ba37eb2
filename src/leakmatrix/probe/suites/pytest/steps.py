"""The plugin that makes one test into a step function, inside the measured process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from leakmatrix.probe.suites.pytest.ledger import Ledger
from leakmatrix.probe.suites.pytest.names import (
    MARKER,
    MARKER_HELP,
    WORKER,
    name_in_file,
    row_names,
)
from leakmatrix.probe.worker import loop
from leakmatrix.probe.worker.loading import Serve, place_of
from leakmatrix.probe.worker.scenarios import Unmet

LIMITS = {"budget", "timeout", "memory", "steps"}
# What the run that asks has switched on, and that would split, halt or overwrite this one.
SWITCHED_OFF: dict[str, object] = {
    "capture": "no",
    "dist": "no",
    "numprocesses": None,
    "tx": [],
    "looponfail": False,
    "no_cov": True,
    "usepdb": False,
    "trace": False,
    "xmlpath": None,
    "log_file": os.devnull,
    "maxfail": 0,
}


class Repeater:
    __name__ = WORKER

    def __init__(
        self,
        path: str,
        names: Sequence[str],
        entry: int | str,
        scratch: str,
        devices: Sequence[str],
        serve: Serve,
    ) -> None:
        self._serve_steps = serve
        self._devices = devices
        self._collected: list[pytest.Item] = []
        self._path, self._names, self._entry = path, names, entry
        self._temporary = os.path.join(scratch, "pytest")
        self._ledger = Ledger(self._temporary)
        self._reports: list[Any] = []
        self._runs = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        vars(early_config.known_args_namespace).update(SWITCHED_OFF)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        vars(config.option).update(SWITCHED_OFF, basetemp=self._temporary)
        config.addinivalue_line("markers", MARKER_HELP)
        config.args[:] = [self._path]
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reports.append(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:  # a subtest; the test's own reports are not logged
            self._reports.append(report)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function):
            self._collected.append(item)

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        self._ledger.fixtures.add(fixturedef)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item) -> bool:
        self._reports += runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Never returns, so that no plugin writes its report."""
        loop.conclude(lambda: self._serve(session))

    def _serve(self, session: pytest.Session) -> None:
        items = self._chosen(session.items)
        entries = [_entry(row, item) for row, item in items.items()]
        loop.tell(entries=entries)
        item = [*items.values()][place_of(self._entry, entries)]
        self._reports.clear()
        self._ledger.open(item)

        def step() -> None:
            self._runs += 1
            # With the parent as the next item, fixtures of any wider scope stay.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
            self._check(f"the test failed in run {self._runs:,}")
            self._ledger.forget(item)

        try:
            self._serve_steps(step)
        finally:
            session._setupstate.teardown_exact(None)

    def _chosen(self, selected: Sequence[pytest.Item]) -> dict[str, pytest.Item]:
        """The tests that are named, by row. `-k` and `-m` may leave none."""
        rows = row_names(self._collected, self._devices)
        chosen = set()
        for name in self._names:
            starts = (f"{name}[", f"{name}::") if name else ""
            found = {
                item
                for item, row in rows.items()
                if name in (row, name_in_file(item)) or row.startswith(starts)
            }
            if not found:
                self._check("pytest could not collect the file")
                raise loop.Misfit(f"pytest finds no test {name}".strip() + " in this file")
            chosen |= found
        chosen &= set(selected)
        return {row: item for item, row in rows.items() if item in chosen}

    def _check(self, failure: str) -> None:
        reports, self._reports = self._reports, []
        for report in reports:
            if report.failed and not report.longreprtext.startswith("[XPASS"):
                print(report.longreprtext)
                crash = getattr(report.longrepr, "reprcrash", None)
                words = crash.message if crash else report.longreprtext.strip().split("\n")[-1]
                raise loop.Misfit(f"{failure}: {' '.join(words.split())[:300]}")
        for report in reports:
            if hasattr(report, "wasxfail") and report.skipped:
                raise Unmet("the test fails, as it is expected to")
            if report.skipped:
                raise Unmet(report.longrepr[2].removeprefix("Skipped: "))


def _entry(row: str, item: pytest.Item) -> dict[str, object]:
    marker = item.get_closest_marker(MARKER)
    limits = dict(marker.kwargs) if marker else {}
    if marker and (marker.args or limits.keys() - LIMITS):
        raise loop.Misfit(f"the marker takes only the keywords {', '.join(sorted(LIMITS))}")
    return {"scenario": f"{item.path.name}::{row}", **limits}
