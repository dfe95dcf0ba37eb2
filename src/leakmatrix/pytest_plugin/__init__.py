"""What pytest loads: the options and the marker. The rest is imported when someone asks for it.

This file goes into cells with the probe, which there stands in place of leakmatrix.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import pytest

from leakmatrix.probe.suites.pytest.names import MARKER, MARKER_HELP, WORKER


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakmatrix", "memory leaks")
    group.addoption(
        "--leakmatrix",
        action="store_true",
        help="repeat each test in a fresh process, and fail it unless it is clean",
    )
    group.addoption(
        "--leakmatrix-quick",
        action="store_true",
        help="as --leakmatrix, but with fewer steps, so a late leak can be missed",
    )
    group.addoption(
        "--leakmatrix-survey",
        action="store_true",
        help="run each test once, and name those after which memory stayed up; "
        "--leakmatrix then repeats only those",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may start OpenCL, and the loader takes its layers only then."""
    plugins = early_config.pluginmanager
    if early_config.known_args_namespace.leakmatrix_survey and not plugins.has_plugin(WORKER):
        from leakmatrix.pytest_plugin.survey import SurveyPlugin

        plugins.register(SurveyPlugin(early_config), "leakmatrix-survey")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", MARKER_HELP)
    config.option.leakmatrix |= config.option.leakmatrix_quick


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if not plugins.has_plugin(WORKER) and any(map(is_asked, session.items)):
        from leakmatrix.pytest_plugin.judge import Judge

        plugins.register(Judge(), "leakmatrix-judge")


def is_asked(item: pytest.Item) -> bool:
    option = item.config.option
    every = option.leakmatrix and not option.leakmatrix_survey
    return bool(every or item.get_closest_marker(MARKER)) and isinstance(item, pytest.Function)
