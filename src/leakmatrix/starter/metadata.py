"""What a Python project declares of itself, read without running any of its code."""

import ast
import configparser
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Read = Callable[[str], str]  # the text of one of the project's files; empty if there is none


def name(read: Read) -> str | None:
    return (
        _in_pyproject(read, "project", "name")
        or _in_pyproject(read, "tool", "poetry", "name")
        or _in_setup(read, "metadata", "name")
    )


def required_python(read: Read) -> str | None:
    """A specifier such as `>=3.9`."""
    declared = _in_pyproject(read, "project", "requires-python")
    return declared or _in_setup(read, "options", "python_requires")


def at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _in_pyproject(read: Read, *keys: str) -> str | None:
    with suppress(tomllib.TOMLDecodeError):
        if isinstance(value := at(tomllib.loads(read("pyproject.toml")), *keys), str):
            return value
    return None


def _in_setup(read: Read, section: str, key: str) -> str | None:
    """A key of setup.cfg, or else the constant that setup.py passes under that name."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        settings.read_string(read("setup.cfg"))
    if declared := settings.get(section, key, fallback=None):
        return declared
    try:
        nodes = list(ast.walk(ast.parse(read("setup.py"))))
    except (SyntaxError, ValueError):
        return None
    constants = {
        ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)
    }
    for call in nodes:
        if isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == "setup":
            for given in (keyword.value for keyword in call.keywords if keyword.arg == key):
                value = constants.get(ast.unparse(given), given)
                return str(value.value) if isinstance(value, ast.Constant) else None
    return None
