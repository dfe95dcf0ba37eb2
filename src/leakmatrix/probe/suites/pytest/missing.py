"""A plugin or module that the cell lacks is one cause, so every test gets the same words for it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Generator
from typing import Any

import pytest

_PLUGIN = "add the plugin that provides it under `with:`"
_FIXTURE = f"pytest has no fixture {{}}: {_PLUGIN}"
_ASYNC = "pytest cannot run async tests: add their plugin, such as pytest-asyncio, under `with:`"
_REASONS = {
    r"unrecognized arguments: .*?(?<!\S)(-[\w-]+)": f"pytest has no option {{}}: {_PLUGIN}",
    r"Unknown config option: (\S+)": f"pytest has no ini option {{}}: {_PLUGIN}",
    r"'(\w+)' not found in `markers`": f"pytest has no marker {{}}: {_PLUGIN}",
    r"Unknown pytest\.mark\.(\w+)": f"pytest has no marker {{}}: {_PLUGIN}",
    r"Missing required plugins: (.+)": "pytest needs {}: add it under `with:`",
    r"No module named '(\w+)'": "the tests need the module {}: add its package under `with:`",
}


def before_tests(failure: str) -> str | None:
    """The reason for a failure of pytest's start or collection, if something is missing."""
    found = ((re.search(pattern, failure), reason) for pattern, reason in _REASONS.items())
    return next((reason.format(match[1]) for match, reason in found if match), None)


def in_test(failure: str) -> str | None:
    if match := re.search(r"(?m)^E +fixture '(\w+)' not found$", failure):
        return _FIXTURE.format(match[1])
    return _ASYNC if "async def functions are not natively supported" in failure else None


def expected(item: Any) -> str | None:
    """What `in_test` will probably say of a test. Only running one such test can confirm it."""
    defined = {"request", *item._fixtureinfo.name2fixturedefs}
    if unknown := [name for name in item.fixturenames if name not in defined]:
        return _FIXTURE.format(unknown[0])
    unclaimed = type(item) is pytest.Function and "anyio_backend" not in defined
    return _ASYNC if unclaimed and inspect.iscoroutinefunction(item.function) else None


class Startup:
    """A plugin that keeps the error with which pytest refuses to start."""

    error = ""

    @pytest.hookimpl(trylast=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser, args: list[str]) -> None:
        """Coverage is left off, so its options need no plugin."""
        _, unknown = parser.parse_known_and_unknown_args(args)
        for option in {word.partition("=")[0] for word in unknown}:
            if re.fullmatch(r"--(no-)?cov(-.+)?", option):
                parser.addoption(option, nargs="?")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        if excinfo := (yield).excinfo:
            self.error = str(excinfo[1])

    pytest_cmdline_main = pytest_cmdline_parse
