"""The objects that a test hands to the library in every run.

A lost reference to one of them costs no memory here, so the `references` meter counts theirs.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from leakmatrix.probe.worker.references import MEMBERS, named_literals

DEPTH = 3  # of the containers in a parameter


def inputs_of(item: Any) -> dict[str, object]:
    """Its parameters and wider fixtures, and the literals and globals of its own code."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    inputs = dict(parameters)
    functions = [item.function]
    fixtures = item._fixtureinfo.name2fixturedefs
    for name, fixture in ((name, defined[-1]) for name, defined in fixtures.items() if defined):
        if not str(getattr(fixture.func, "__module__", "")).startswith("_pytest."):
            functions.append(fixture.func)
            if fixture.cached_result:
                inputs[name] = fixture.cached_result[0]
    for function in filter(inspect.isfunction, map(_unwrapped, functions)):
        code, known = function.__code__, function.__globals__
        inputs.update(named_literals(code))
        inputs.update((name, known[name]) for name in code.co_names if name in known)
    for name, value in parameters.items():
        inputs.update((f"part {n} of {name}", each) for n, each in enumerate(_parts(value), 1))
    return inputs


def _parts(value: Any, depth: int = DEPTH) -> Iterator[object]:
    if depth and type(value) in (list, tuple, set, frozenset, dict):
        members = (
            chain(*islice(value.items(), MEMBERS))
            if type(value) is dict
            else islice(value, MEMBERS)
        )
        for member in members:
            yield member
            yield from _parts(member, depth - 1)


def _unwrapped(function: Any) -> object:
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    return inspect.unwrap(getattr(function, "__func__", function))
