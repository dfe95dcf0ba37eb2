"""The plugin's second mode: the suite runs once, with the meters read after each test."""

import ctypes
import gc
import os
import sys
import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import pytest

from leakmatrix.errors import LeakmatrixError
from leakmatrix.model.meters import Meter, Reading, unit_of
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_amount
from leakmatrix.probe.meters.own import OwnMeters
from leakmatrix.probe.process.tree import field, mapped_files, read_proc
from leakmatrix.probe.suites.pytest.names import name_in_file
from leakmatrix.pytest_plugin.judge import judge
from leakmatrix.pytest_plugin.rises import (
    LARGE,
    LEAST,
    Footprint,
    Rise,
    is_first_use,
    stayed_up,
    weight,
)
from leakmatrix.reports.outcome import describe
from leakmatrix.runners.toolkit import toolkit

SHOWN = 20
BYTES_PER_TEST = 256  # pytest's tables of all tests grow in jumps of up to this much for each
BYTES_PER_WARNING = 2048
BYTES_PER_REPORT = 4096
COPIES_OF_OUTPUT = 4
KERNEL_KIB = 256  # CUDA loads kernels on first use, from libraries that are mapped already


class SurveyPlugin:
    """A reading travels with the test's last report, so that xdist's workers can take them."""

    def __init__(self, config: pytest.Config) -> None:
        try:
            self._meters = OwnMeters(str(toolkit()))
        except LeakmatrixError as error:
            raise pytest.UsageError(f"--leakmatrix-survey: {error}") from error
        self._config = config
        self._footprints: defaultdict[object, list[Footprint]] = defaultdict(list)  # by process
        self._last: Reading = {}
        self._of_fixtures: dict[object, Reading] = {}  # by the wider fixtures that are set up now
        self._excused: Counter[Meter] = Counter()
        self._tests = self._kept = self._loaded = self._code = self._workspaces = 0
        self._nested = False
        self._found: list[Rise] = []
        self._judged: dict[str, Outcome] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        self._last = self._last or self._read()
        self._loaded, self._code = _loaded(), _code_kib()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """What a wider fixture takes counts against a test only if its tear-down leaves it."""
        if fixturedef.scope == "function" or self._nested:
            yield
            return
        before, self._nested = self._read(), True
        yield
        self._nested = False
        self._of_fixtures[fixturedef] = _moved(self._read(), before)
        self._excused.update(self._of_fixtures[fixturedef])

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._excused.subtract(self._of_fixtures.pop(fixturedef, {}))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        self._kept += BYTES_PER_WARNING + COPIES_OF_OUTPUT * len(str(warning_message.message))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._kept += BYTES_PER_REPORT + COPIES_OF_OUTPUT * len(report.longreprtext)
        if report.when != "teardown":
            return
        _let_go(item)
        self._tests += 1
        output = sum(sys.getsizeof(text) for _, text in report.sections)
        reading = self._read()
        moved, workspaces = _moved(reading, self._last), self._meters.workspaces()
        report.leakmatrix_footprint = {
            "meters": {m: moved[m] - self._excused[m] for m in LEAST if m in moved},
            "kept_by_pytest": self._kept + COPIES_OF_OUTPUT * output + BYTES_PER_TEST * self._tests,
            "loads": max(0, _loaded() - self._loaded),
            "loads_kernels": bool(reading.get("device")) and _code_kib() - self._code >= KERNEL_KIB,
            "workspaces": max(0, workspaces - self._workspaces),
            "address": (str(item.path), name_in_file(item)),
        }
        self._last, self._kept, self._workspaces = reading, 0, workspaces
        self._excused.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (fields := getattr(report, "leakmatrix_footprint", None)):
            return
        footprint = Footprint(test=report.nodeid, **fields)
        self._footprints[getattr(report, "node", None)].append(footprint)
        if large := {meter: rise for meter, rise in footprint.meters.items() if rise >= LARGE}:
            # At once, since the suite may not live to see its summary.
            self._say(f"leakmatrix: up after {footprint.test}: {_amounts(large)}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._found = [
            rise for footprints in self._footprints.values() for rise in stayed_up(footprints)
        ]
        self._found.sort(key=lambda rise: weight(rise[1]), reverse=True)
        ended = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if self._config.option.leakmatrix and ended and not hasattr(self._config, "workerinput"):
            for footprint, _ in self._found:
                self._say(f"leakmatrix: repeating {footprint.test}")
                outcome = self._judged[footprint.test] = judge(self._config, *footprint.address)
                if outcome.verdict not in ("clean", "skipped"):
                    session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tests = count(sum(map(len, self._footprints.values())), "test")
        excused = [rise for rise in self._found if self._is_excused(*rise)]
        named = [rise for rise in self._found if not self._is_excused(*rise)]
        terminalreporter.section(f"leakmatrix: memory stayed up after {len(named):,} of {tests}")
        lines = self._lines(named)
        if excused:
            why = "were clean when repeated" if self._judged else "also loaded code, which stays"
            lines += [f"Not counted, because they {why}:"]
            lines += [f"  {line}" for line in self._lines(excused)]
        if self._found and not self._judged:
            lines += ["One run cannot tell a leak from a cache: add --leakmatrix to repeat these."]
        for line in lines:
            terminalreporter.write_line(line)

    def _is_excused(self, footprint: Footprint, kept: Mapping[Meter, int]) -> bool:
        if outcome := self._judged.get(footprint.test):
            return outcome.verdict == "clean"
        return is_first_use(footprint, kept)

    def _lines(self, rises: list[Rise]) -> list[str]:
        shown = rises if self._config.option.verbose > 0 or self._judged else rises[:SHOWN]
        lines = []
        for footprint, kept in shown:
            lines.append(f"{footprint.test}: {_amounts(kept)}")
            if (outcome := self._judged.get(footprint.test)) and outcome.verdict != "clean":
                lines.append(textwrap.indent(describe(outcome, None), "  "))
        more = len(rises) - len(shown)
        return lines + [f"and {more:,} more, which -v lists"] * bool(more)

    def _read(self) -> Reading:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # so that freed memory is no longer resident
        return self._meters.read()

    def _say(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(f"\n{text}")


def _moved(after: Reading, before: Reading) -> Reading:
    return {meter: value - before.get(meter, 0) for meter, value in after.items()}


def _loaded() -> int:
    libraries = {each.path for each in mapped_files(os.getpid()) if ".so" in each.path}
    return len(sys.modules) + len(libraries)


def _code_kib() -> int:
    """The pages of mapped files that the process has touched."""
    return field(read_proc("self", "status"), b"RssFile")


def _amounts(rises: Mapping[Meter, int]) -> str:
    return ", ".join(f"+{format_amount(n, unit_of(meter))} {meter}" for meter, n in rises.items())


def _let_go(item: Any) -> None:
    """Drop now what pytest would drop a moment later, or in the next test."""
    if getattr(item, "funcargs", None):
        item.funcargs.clear()
        item._initrequest()
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
