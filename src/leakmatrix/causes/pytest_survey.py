"""The plugin's second mode: the suite runs once, with the meters read after each test."""

import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import pytest

from leakmatrix.causes.own_meters import OwnMeters
from leakmatrix.causes.rises import LEAST, MIB, Change, stayed_up, weight
from leakmatrix.errors import LeakmatrixError
from leakmatrix.probe.meters import Reading
from leakmatrix.probe.records import Meter, unit_of
from leakmatrix.probe.source import difference
from leakmatrix.units import count, format_amount

SHOWN = 20
ALARMING = 64 * MIB  # said at once, since the suite may not live to see its summary
BYTES_A_TEST = 256  # pytest's tables of all tests grow in jumps of up to this much for each
BYTES_A_WARNING = 2048
BYTES_A_REPORT = 4096
COPIES_OF_OUTPUT = 4


class Survey:
    """A reading travels with the test's last report, so that xdist's workers can take them."""

    def __init__(self, config: pytest.Config) -> None:
        try:
            self._meters = OwnMeters()
        except LeakmatrixError as error:
            raise pytest.UsageError(f"--leakmatrix-survey: {error}") from error
        self._config = config
        self._changes: defaultdict[object, list[Change]] = defaultdict(list)  # by process
        self._last: Reading = {}
        self._lent: dict[object, Reading] = {}  # by the wider fixtures that are set up now
        self._excused: Counter[Meter] = Counter()
        self._tests = self._kept = self._modules = 0
        self._nested = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        self._last = self._last or self._meters.read()
        self._modules = len(sys.modules)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """What a wider fixture takes counts against a test only if its tear-down leaves it."""
        if fixturedef.scope == "function" or self._nested:
            yield
            return
        before, self._nested = self._meters.read(), True
        yield
        self._nested = False
        self._lent[fixturedef] = difference(self._meters.read(), before)
        self._excused.update(self._lent[fixturedef])

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._excused.subtract(self._lent.pop(fixturedef, {}))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        self._kept += BYTES_A_WARNING + COPIES_OF_OUTPUT * len(str(warning_message.message))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._kept += BYTES_A_REPORT + COPIES_OF_OUTPUT * len(report.longreprtext)
        if report.when != "teardown":
            return
        _let_go(item)
        self._tests += 1
        output = sum(sys.getsizeof(text) for _, text in report.sections)
        reading = self._meters.read()
        moved = difference(reading, self._last)
        report.leakmatrix_change = {
            "meters": {m: moved[m] - self._excused[m] for m in LEAST if m in moved},
            "kept_by_pytest": self._kept + COPIES_OF_OUTPUT * output + BYTES_A_TEST * self._tests,
            "imports": max(0, len(sys.modules) - self._modules),
        }
        self._last, self._kept = reading, 0
        self._excused.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (fields := getattr(report, "leakmatrix_change", None)):
            return
        change = Change(test=report.nodeid, **fields)
        self._changes[getattr(report, "node", None)].append(change)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and (large := {m: n for m, n in change.meters.items() if n >= ALARMING}):
            terminal.write_line(f"\nleakmatrix: up after {change.test}: {_amounts(large)}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        write = terminalreporter.write_line
        tests = count(sum(map(len, self._changes.values())), "test")
        found = [rise for changes in self._changes.values() for rise in stayed_up(changes)]
        found.sort(key=lambda rise: weight(rise[1]), reverse=True)
        terminalreporter.section(f"leakmatrix: memory stayed up after {len(found):,} of {tests}")
        shown = found if self._config.getoption("verbose") > 0 else found[:SHOWN]
        for change, kept in shown:
            first_use = f" (it imported {count(change.imports, 'module')})"
            write(f"{change.test}: {_amounts(kept)}{first_use if change.imports else ''}")
        if len(shown) < len(found):
            write(f"and {len(found) - len(shown):,} more, which -v lists")
        if found:
            write("One run cannot tell a leak from a cache: `pytest --leakmatrix TEST` can.")


def _amounts(rises: Mapping[Meter, int]) -> str:
    return ", ".join(f"+{format_amount(n, unit_of(meter))} {meter}" for meter, n in rises.items())


def _let_go(item: Any) -> None:
    """Drop now what pytest would drop a moment later, or in the next test."""
    if getattr(item, "funcargs", None):
        item.funcargs.clear()
        item._initrequest()
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
