"""The objects that a test hands to the library in every run.

A lost reference to one of them costs no memory here, so the `references` meter counts theirs.
"""

from __future__ import annotations

import inspect
from typing import Any

from leakmatrix.probe.worker.references import named_literals


def inputs_of(item: Any) -> dict[str, object]:
    """Its parameters and wider fixtures, and the literals and globals of its own code."""
    inputs = dict(item.callspec.params) if hasattr(item, "callspec") else {}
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
    return inputs


def _unwrapped(function: Any) -> object:
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    return inspect.unwrap(getattr(function, "__func__", function))
