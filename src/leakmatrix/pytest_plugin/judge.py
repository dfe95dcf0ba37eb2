"""The plugin's first mode: each test that is asked for is also judged as a scenario."""

import sys
from collections.abc import Iterator

import pytest

from leakmatrix.errors import LeakmatrixError
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import format_rate
from leakmatrix.probe.suites.pytest.names import name_in_file
from leakmatrix.pytest_plugin import is_asked
from leakmatrix.reports.outcome import describe
from leakmatrix.runners.probing import gather, in_environment

OUTCOME = pytest.StashKey[Outcome]()


class Judge:
    """The test then runs as usual, so that pytest itself reports a failure or a skip."""

    # Outermost, and before the test's set-up: no other plugin's timer or fixture is in the way.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        runs = not (item.get_closest_marker("skip") or item.config.getoption("setuponly", False))
        if runs and is_asked(item):
            item.stash[OUTCOME] = judge(item.config, str(item.path), name_in_file(item))
        yield

    @pytest.hookimpl(trylast=True)  # reached only if the test has passed
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if outcome := item.stash.get(OUTCOME, None):
            item.user_properties.append(("leakmatrix", outcome.verdict))
            if outcome.verdict != "clean":
                pytest.fail(_headline(outcome) + describe(outcome, None), pytrace=False)
            item.add_report_section("call", "leakmatrix", describe(outcome, None))


def _headline(outcome: Outcome) -> str:
    if outcome.findings:
        return f"leaks {format_rate(outcome.findings[0])}\n"
    return "could not tell whether it leaks\n"


def judge(config: pytest.Config, path: str, name: str) -> Outcome:
    asking = config.invocation_params
    job = Job(
        files=(path,),
        quick=config.option.leakmatrix_quick,
        tests={path: (name,)},
        pytest=(str(asking.dir), tuple(map(str, asking.args)), tuple(map(str, sys.path))),
    )
    try:
        return gather(in_environment(sys.executable).records(job)).outcomes[0]
    except (LeakmatrixError, OSError) as error:
        return Outcome(name, "error", reason=str(error))
