"""References to a step's inputs: those that are lost count, and those that are held do not."""

import collections
import ctypes
import functools
import weakref

import pytest

from leakmatrix.probe.worker.references import References


class Thing:
    def __init__(self, member=None):
        self.member = member

    def __call__(self):
        lose(self.member)


def lose(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def rates(step):
    """Per step, over the later half of 400 steps."""
    references, readings = References(step), []
    for _ in range(40):
        for _ in range(10):
            step()
        readings.append(references.read())
    return {name: (n - readings[19].get(name, 0)) / 200 for name, n in readings[-1].items() if name}


def closure(value):
    return lambda: lose(value)


def member(batch):
    return lambda: lose(batch["x"])


PAIRS = frozenset([(1, Thing())])


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (closure(Thing()), "value"),
        (member({"x": Thing()}), "value 1 of batch"),
        (lambda pairs=PAIRS: lose(min(pairs)[1]), "value 1 of pairs[1]"),
        (lambda: lose("a key"), "literal 1 of <lambda>"),
        (functools.partial(lose, Thing()), "args[0]"),
        (Thing(Thing()), "self.member"),
        (lambda data=bytes(100): lose(data), "data"),
    ],
)
def test_a_lost_reference_is_named_by_its_variable(step, name):
    assert rates(step) == {name: 1}


@pytest.mark.parametrize("holder", [[], collections.deque(maxlen=50), Thing({"deep": []})])
def test_a_reference_that_a_variable_holds_is_not_lost(holder):
    value = Thing()

    def step():
        (holder.member["deep"] if isinstance(holder, Thing) else holder).append(value)

    assert rates(step) == {}


def test_watching_does_not_keep_an_input_alive():
    state = [Thing()]
    alive, references = weakref.ref(state[0]), References(lambda: state)
    references.read()
    state.clear()
    assert alive() is None
