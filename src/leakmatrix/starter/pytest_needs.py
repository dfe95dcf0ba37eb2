"""What a pytest suite needs beside its library, by its configuration and the text of its tests."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from leakmatrix.starter.metadata import Read, at

TEST_GROUPS = ("test", "tests", "testing")
# A plugin's signs: among pytest's keys and options, and in the tests, beside an import of it.
# Coverage needs no plugin.
_PLUGINS = {
    "pytest-asyncio": (r"\basyncio[_-](mode|default)", r"mark\.asyncio"),
    "pytest-benchmark": (r"--benchmark-", r"def \w+\([^)]*\bbenchmark\b|mark\.benchmark"),
    "pytest-django": (r"DJANGO_SETTINGS_MODULE|--ds\b|--reuse-db", r"mark\.django_db"),
    "pytest-doctestplus": (r"doctest[_-]plus|--doctest-rst", None),
    "pytest-env": (r"(?m)^env(_files)? ", None),
    "pytest-forked": (r"--forked", r"mark\.forked"),
    "pytest-html": (r"--html\b", None),
    "pytest-instafail": (r"--instafail", None),
    "pytest-mock": (r"mock_use_standalone", r"def \w+\([^)]*\bmocker\b"),
    "pytest-mpl": (r"--mpl\b", r"mark\.mpl_image_compare"),
    "pytest-order": (r"--order-", r"mark\.order\b"),
    "pytest-randomly": (r"--randomly-", None),
    "pytest-repeat": (r"--count\b", r"mark\.repeat\b"),
    "pytest-rerunfailures": (r"--reruns", r"mark\.flaky\b"),
    "pytest-socket": (r"--disable-socket|--allow-hosts", None),
    "pytest-subtests": (None, None),
    "pytest-timeout": (r"(?m)^timeout(_\w+)? |--timeout", r"mark\.timeout\b"),
    "pytest-trio": (r"\btrio_mode", r"mark\.trio\b"),
    "pytest-xdist": (r"(?<!\S)-n(\s*\d|\s*auto|\s*logical|=)|--dist\b|--numproc", r"\bworker_id\b"),
    "anyio": (r"\banyio_mode", r"mark\.anyio\b"),
    "hypothesis": (r"--hypothesis-", None),
    "numpy": (None, None),
    "scipy": (None, None),
}
_INI_FILES = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest"}
_INI_FILES["setup.cfg"] = "tool:pytest"


def configuration(read: Read, project: dict[str, Any]) -> dict[str, list[str]]:
    """pytest's keys, each with its words, from the first file that has any."""

    def ini(name: str) -> Any:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        with suppress(configparser.Error, KeyError):
            parser.read_string(read(name))
            return dict(parser[_INI_FILES[name]])

    own = None
    with suppress(tomllib.TOMLDecodeError):
        own = at(tomllib.loads(read("pytest.toml")), "pytest")
    tool = at(project, "tool", "pytest")
    first, second, *later = map(ini, _INI_FILES)
    keys: dict[str, Any]
    keys = next(filter(None, [own, first, second, at(tool, "ini_options"), tool, *later]), {})
    return {k: [*map(str, v)] if isinstance(v, list) else str(v).split() for k, v in keys.items()}


def requirements(
    project: dict[str, Any], keys: dict[str, list[str]], listed: Iterable[str], tests: str
) -> list[str]:
    """`listed` holds the lines of the requirement files, and `tests` the tests' source."""
    groups = at(project, "dependency-groups") or {}
    extras = at(project, "project", "optional-dependencies") or {}
    poetry = at(project, "tool", "poetry", "group") or {}
    declared = by_name(
        [
            *(each for group in (*groups.values(), *extras.values()) for each in group),
            *(name for group in poetry.values() for name in at(group, "dependencies") or ()),
            *listed,
        ]
    )
    configured = "\n".join(f"{key} {' '.join(words)}" for key, words in keys.items())
    modules = re.findall(r"(?m)^(?:import|from) (\w+)", tests)
    modules += re.findall(r"""["'](pytest_\w+)""", tests)  # as in `pytest_plugins`
    modules += (f"pytest_{name}" for name in re.findall(r"-p\s*(?:pytest_)?(\w+)", configured))
    used = set(map(canonicalize_name, modules)) - {"pytest"}
    found = {
        plugin: declared.get(plugin, plugin)
        for plugin, (in_keys, in_tests) in _PLUGINS.items()
        if plugin in used
        or (in_keys and re.search(in_keys, configured))
        or (in_tests and re.search(in_tests, tests))
    }
    # A module's name may be a stranger's package, so of others only the declared ones are taken.
    found |= {name: text for name, text in declared.items() if name in used or "pytest-" in name}
    found |= by_name(keys.get("required_plugins", ()))
    found |= by_name(_members(groups, next((g for g in TEST_GROUPS if g in groups), "")))
    extra: list[str] = next((extras[key] for key in TEST_GROUPS if key in extras), [])
    return [text for name, text in found.items() if name not in by_name(extra)]


def _members(groups: dict[str, Any], name: str) -> Iterator[object]:
    others = {key: group for key, group in groups.items() if key != name}
    for each in groups.get(name, ()):
        yield from _members(others, inner) if (inner := at(each, "include-group")) else [each]


def by_name(texts: Iterable[object]) -> dict[str, str]:
    """Those that are requirements."""
    found: dict[str, str] = {}
    for text in (text.split(" #")[0].strip() for text in texts if isinstance(text, str)):
        with suppress(InvalidRequirement):
            found.setdefault(canonicalize_name(Requirement(text).name), text)
    return found
