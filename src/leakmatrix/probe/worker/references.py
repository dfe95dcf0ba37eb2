"""References to a step's inputs that no Python object holds, as when an extension loses one.

With one input for all steps, such a leak costs no memory. With a new input for each call, as in
real use, it keeps every one of them.
"""

from __future__ import annotations

import functools
import gc
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress, islice

MOST_VARIABLES = 200
MEMBERS = 8  # of each container or instance among the variables
DEPTH = 5  # of the search for what holds an input
LEAST = 4  # new references, before that search is worth its time

# Code all over the interpreter shares these, and they are never freed anyway.
CODE = (type, types.ModuleType, types.BuiltinFunctionType, types.FrameType, types.CodeType)
SHARED = (*CODE, int, type(None), type(...))


def _literals(value: object) -> Iterator[object]:
    if isinstance(value, (str, bytes, float, tuple)):
        yield value
    members = value.co_consts if isinstance(value, types.CodeType) else value
    for member in members if isinstance(members, (tuple, frozenset)) else ():
        yield from _literals(member)


def named_literals(code: types.CodeType) -> dict[str, object]:
    """By number, since a name is published and a literal may be a secret."""
    return {f"literal {n} of {code.co_name}": each for n, each in enumerate(_literals(code), 1)}


def _variables(step: object) -> dict[str, object]:
    """What a step can name: its module's globals, its closure, arguments and literals."""
    found: dict[str, object] = {}
    while not isinstance(step, types.FunctionType):
        if isinstance(step, functools.partial):
            found.update({f"args[{n}]": each for n, each in enumerate(step.args)}, **step.keywords)
            step = step.func
        elif isinstance(step, types.MethodType):
            found["self"], step = step.__self__, step.__func__
        elif isinstance(call := type(step).__call__, types.FunctionType):
            found["self"], step = step, call
        else:
            return found
    if str(step.__module__).startswith("leakmatrix."):  # a test or a proof, inside our own step
        return dict(getattr(step, "inputs", {}))
    code = step.__code__
    found.update(
        zip(reversed(code.co_varnames[: code.co_argcount]), (step.__defaults__ or ())[::-1])
    )
    for name, cell in zip(code.co_freevars, step.__closure__ or ()):
        found.update((name, value) for value in gc.get_referents(cell))  # it may be empty
    found.update(named_literals(code))
    names = (*code.co_names, *step.__globals__)  # those that it uses come first
    found.update((n, step.__globals__[n]) for n in names if n in step.__globals__ and n[:2] != "__")
    return found


def _is_input(value: object) -> bool:
    kind = type(value)  # isinstance would ask a lazy proxy for its __class__
    short = kind in (str, bytes, tuple) and len(value) < 2  # type: ignore[arg-type]
    return not (short or issubclass(kind, SHARED))


def _members(name: str, value: object) -> list[tuple[str, object]]:
    if type(value) is list or type(value) is tuple:
        return [(f"{name}[{index}]", each) for index, each in enumerate(value[:MEMBERS])]
    if type(value) is dict or type(value) is set or type(value) is frozenset:
        # By number, since keys are the program's data, and a name is published.
        values = list(islice(value.values() if type(value) is dict else value, MEMBERS))
        return [(f"value {n} of {name}", each) for n, each in enumerate(values, 1)]
    if type(value).__dictoffset__ and type(value) is not types.FunctionType:
        try:
            items = list(islice(object.__getattribute__(value, "__dict__").items(), MEMBERS))
        except (AttributeError, TypeError):
            return []
        return [(f"{name}.{key}", each) for key, each in items]
    return []


def _inputs(step: object) -> list[tuple[str, object]]:
    """The variables, their members, and the members of the small containers among those."""
    level = [pair for pair in _variables(step).items() if _is_input(pair[1])][:MOST_VARIABLES]
    members = [pair for each in level for pair in _members(*each) if _is_input(pair[1])]
    nested = (each for each in members if type(each[1]) in (list, tuple, dict, set, frozenset))
    deeper = (pair for each in nested for pair in _members(*each) if _is_input(pair[1]))
    return [*level, *members, *islice(deeper, MOST_VARIABLES)]


def _counts(step: object) -> dict[int, tuple[str, int]]:
    """By id, each input's name and reference count. Keeping the input would change its life."""
    inputs = {id(value): (name, value) for name, value in reversed(_inputs(step))}
    return {key: (name, sys.getrefcount(value)) for key, (name, value) in inputs.items()}


def _held(step: object, wanted: set[int]) -> Counter[int]:
    """How many references to these come from the step's variables, and from what they hold."""
    held: Counter[int] = Counter()
    seen: set[int] = set()
    level = list(_variables(step).values())
    for _ in range(DEPTH):
        fresh = {
            id(each): each
            for each in level
            if id(each) not in seen and not issubclass(type(each), (*CODE, types.FunctionType))
        }
        seen.update(fresh)
        level = gc.get_referents(*fresh.values())
        for key in filter(wanted.__contains__, map(id, level)):
            held[key] += 1  # the first `update` would fill caches, in the midst of the readings
        level = list(compress(level, map(gc.get_referents, level)))
    return held


class _Input:
    def __init__(self, name: str, count: int) -> None:
        self.name, self.first, self.count = name, count, count
        self.lost = 0
        self._searched: tuple[int, int, int] | None = None  # count, held and lost at that time
        self._losing = False

    def note(self, count: int, held: int | None) -> None:
        """Between two searches, new references are taken to go where the last ones went."""
        self.lost += (count - self.count) * self._losing
        self.count = count
        if held is not None:
            if self._searched:
                was_count, was_held, was_lost = self._searched
                self.lost = was_lost + (count - was_count) - (held - was_held)
                self._losing = held == was_held
            self._searched = count, held, self.lost


class References:
    def __init__(self, step: Callable[[], object] | None) -> None:
        self._step = step
        self._inputs: dict[int, _Input] | None = None
        self._readings = self._next_search = 0

    def read(self) -> dict[str, int]:
        """The references lost so far, for each input that has lost any. The key "" is always 0."""
        counts = _counts(self._step) if self._step else {}
        if self._inputs is None:
            self._inputs = {key: _Input(*found) for key, found in counts.items()}
        inputs = {key: each for key, each in self._inputs.items() if key in counts}
        moved = {
            key
            for key, each in inputs.items()
            if each.count != counts[key][1] >= each.first + LEAST
        }
        self._readings += bool(moved)
        held = None
        if moved and self._readings >= self._next_search:
            held, self._next_search = _held(self._step, moved), int(self._readings * 1.3) + 1
        for key in moved:
            inputs[key].note(counts[key][1], None if held is None else held[key])
        lost = {each.name: each.lost for each in self._inputs.values() if each.lost}
        return {"": 0, **lost} if self._inputs else {}
