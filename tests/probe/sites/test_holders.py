"""The search for who holds the objects that accumulate, on cases made to mislead it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from probe.sites.cases import CASES

# One small process, forked for each case, so that each has a heap of its own.
DRIVER = """
import gc, os, sys, types
sys.path[:0] = sys.argv[2:]
cases = sys.modules["cases"] = types.ModuleType("cases")
cases.__file__ = sys.argv[1]
exec(compile(open(sys.argv[1]).read(), sys.argv[1], "exec"), vars(cases))
from leakmatrix.probe.sites import heap, holders
heap._is_our_module = lambda name: name != "cases"  # the others only make each walk slow
gc.collect()
gc.freeze()
for name in cases.CASES:
    if not os.fork():
        cases.run(name)
        os._exit(0)
    assert not os.wait()[1], name
"""


@pytest.fixture(scope="module")
def found():
    here = Path(__file__).parent
    command = [sys.executable, "-S", "-c", DRIVER, here / "cases.py", here / "../../../src"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return dict(zip(CASES, map(json.loads, lines), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_holder_and_nothing_else_is_named(found, name):
    named = [site["what"] for site in found[name] if site["kind"] in ("holder", "reference")]
    expected = [line.strip() for line in (CASES[name].__doc__ or "").splitlines()]
    assert len(named) == len(expected), named
    assert [what[: len(start)] for what, start in zip(named, expected, strict=True)] == expected


def test_rates_are_per_step_and_leave_out_the_search_itself(found):
    assert found["nothing"] == []
    (holder,) = (site for site in found["slots"] if site["kind"] == "holder")
    assert (holder["count"], 500 < holder["size"] < 900) == (1, True)
    assert "1 cases.Node" in holder["stack"][0]
