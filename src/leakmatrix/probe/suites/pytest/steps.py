"""The plugin that makes one test into a step function, inside the measured process."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from _pytest.skipping import evaluate_skip_marks

from leakmatrix.probe.suites.pytest import missing
from leakmatrix.probe.suites.pytest.bare import Bare, can_be_bare
from leakmatrix.probe.suites.pytest.inputs import inputs_of
from leakmatrix.probe.suites.pytest.names import (
    MARKER,
    MARKER_HELP,
    WORKER,
    name_in_file,
    row_names,
)
from leakmatrix.probe.suites.pytest.state import RunnerState
from leakmatrix.probe.worker import loop
from leakmatrix.probe.worker.forking import Start
from leakmatrix.probe.worker.loading import Serve, place_of
from leakmatrix.probe.worker.scenarios import Unmet

LIMITS = {"budget", "timeout", "memory", "steps"}
# What a suite's settings may switch on, and that would split, halt, trace or overwrite this run.
SWITCHED_OFF: dict[str, object] = {
    "capture": "no",
    "dist": "no",
    "numprocesses": None,
    "tx": [],
    "looponfail": False,
    "no_cov": True,
    "memray": False,
    "codspeed": False,
    "benchmark_disable": True,
    "benchmark_enable": False,
    "benchmark_only": False,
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
        start: Start,
        scratch: str,
        devices: Sequence[str],
        serve: Serve,
    ) -> None:
        self._serve_steps = serve
        self._devices = devices
        self._collected: list[pytest.Item] = []
        self._path, self._names, self._start = path, names, start
        self._temporary = os.path.join(scratch, "pytest")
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
        """Only subtests and bare runs are logged. A subtest that skips leaves the test to run."""
        if report.failed or (report.skipped and type(report) is pytest.TestReport):
            self._reports.append(report)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function):
            self._collected.append(item)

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
        self._reports.clear()
        self._stop_recording(session.config)
        self._start.end()
        loop.tell(entries=entries)
        item = [*items.values()][place_of(self._start.entry, entries)]
        session.config.pluginmanager.register(state := RunnerState(item, self._temporary))
        bare = Bare(item)
        if can_be_bare(item):
            session.config.pluginmanager.register(bare)
        run = item.ihook.pytest_runtest_protocol

        def step() -> None:
            self._runs += 1
            if not bare.repeat():
                run(item=item, nextitem=item.parent)  # so that fixtures of any wider scope stay
            self._check(f"the test failed in run {self._runs:,}", missing.in_test)
            state.restore()
            if self._runs == 1:
                vars(step)["inputs"] = inputs_of(item)

        try:
            self._serve_steps(step)
        finally:
            session._setupstate.teardown_exact(None)

    def _stop_recording(self, config: Any) -> None:
        """No other plugin hears of a report or a warning, and coverage that has begun ends."""
        for hook in (config.hook.pytest_runtest_logreport, config.hook.pytest_warning_recorded):
            for plugin in {each.plugin for each in hook.get_hookimpls()} - {self}:
                hook._remove_plugin(plugin)
        coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
        if running := coverage and coverage.current():
            running.stop()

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
                self._check("pytest could not collect the file", missing.before_tests)
                raise loop.Misfit(f"pytest finds no test {name}".strip() + " in this file")
            chosen |= found
        chosen &= set(selected)
        return {row: item for item, row in rows.items() if item in chosen}

    def _check(self, failure: str, lacking: Callable[[str], str | None]) -> None:
        reports, self._reports = self._reports, []
        for report in reports:
            if report.failed and not report.longreprtext.startswith("[XPASS"):
                print(report.longreprtext)
                crash = getattr(report.longrepr, "reprcrash", None)
                words = crash.message if crash else report.longreprtext.strip().split("\n")[-1]
                reason = f"{failure}: {' '.join(words.split())[:300]}"
                raise loop.Misfit(lacking(report.longreprtext) or reason)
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
    entry = {"scenario": f"{item.path.name}::{row}", "test": True, **limits}
    with suppress(pytest.fail.Exception):  # a condition that fails is that test's own error
        if skip := evaluate_skip_marks(item):
            return {**entry, "skipped": skip.reason}
    return {**entry, "lacks": reason} if (reason := missing.expected(item)) else entry
