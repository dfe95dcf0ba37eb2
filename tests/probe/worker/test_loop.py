"""What the worker tells of its collections, in a new interpreter."""

import subprocess
import sys

import pytest

CASE = """
import gc, threading
from leakmatrix.probe.worker.loop import _collect

class Cycle:
    def __init__(self):
        self.cycle = self

class Broken(Cycle):
    def __del__(self):
        self.cycle = None

gc.collect()
{}
print(_collect())
"""


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("Cycle()", True),
        ("Broken()", True),
        ("kept = Cycle()", False),
        ("kept = [(n, n) for n in range(100)], {(1, n): n for n in range(9)}", False),
        ("thread = threading.Thread(); thread.start(); thread.join(); del thread", False),
        ("gc.callbacks.append(lambda phase, info: None)", None),
    ],
)
def test_garbage_is_what_only_a_collection_frees(code, found):
    told = subprocess.check_output([sys.executable, "-c", CASE.format(code)], text=True)
    assert told.strip() == str(found)
