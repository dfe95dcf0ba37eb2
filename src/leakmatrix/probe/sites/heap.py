"""One walk over Python's objects, which gives each of them the one object that holds it.

That is the object through which the strongest kind of root reaches it soonest. The kinds are, in
order: the step, modules and running threads; native code; weak tables; garbage.
"""

from __future__ import annotations

import _thread  # and not threading, which a watched program must be the first to import
import contextlib
import gc
import sys
import types
import weakref
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count, filterfalse, repeat
from typing import Any, Literal, NamedTuple

from leakmatrix.probe.sites.names import is_ours

NO_PARENT = -1
CONTAINERS: tuple[Any, ...] = (dict, list, set, deque, tuple, frozenset)
TABLES = (dict, list, set, deque)
WEAK_ROUNDS = 2  # an entry of a weak table may hold what keeps another entry

_sizers: dict[int, Callable[[Any], int]] = {}  # by the type's address, for one walk


class Root(NamedTuple):
    kind: Literal["module", "step", "thread", "native", "garbage"]
    name: Any  # a module's name, a thread's function and its variable, or the type of what is held
    held: Sequence[object]


class Entries(NamedTuple):
    """What a weak table keeps for one object. That object holds them, and not the table."""

    table: int  # its node
    held: Sequence[object]


class Shape(NamedTuple):
    """The tree as numbers, one for each node, so that keeping it keeps no object alive."""

    keys: array[int]  # equal in two walks for the same object below the same holders
    parents: array[int]
    slots: array[int]  # the place among the parent's references
    widths: array[int]  # the references that it has
    sizes: array[int]
    types: array[int]  # by address
    unexplained: array[int]  # references to it that no object has


@contextlib.contextmanager
def collector_off() -> Iterator[None]:
    """A walk's many new objects would make the program's collector run, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def items_of(container: Any) -> list[object] | None:
    """Without running any code of a subclass. None for what is no container."""
    base = next((base for base in CONTAINERS if issubclass(type(container), base)), None)
    return [*base.__iter__(container)] if base else None


def size_of(found: object) -> int:
    try:
        return _sizers[id(type(found))](found)
    except KeyError:
        _sizers[id(type(found))] = _sizer(type(found))
        return size_of(found)
    except Exception:  # such as a closed file's
        return 0


def _sizer(kind: type) -> Callable[[Any], int]:
    """A `__sizeof__` written in Python is passed over: it may be slow, or change things."""
    if issubclass(kind, bytearray):  # whose spare capacity grows in jumps
        return bytearray.__len__
    found = (vars(base).get("__sizeof__") for base in kind.__mro__)
    native = (method for method in found if type(method) is types.MethodDescriptorType)
    return next(native, object.__sizeof__)


def _target(item: Any) -> object:
    """The live object that an item refers to weakly, itself or as a record with such a field."""
    is_record = type(item) is tuple or type(item) is weakref.finalize._Info  # type: ignore[attr-defined]
    for part in gc.get_referents(item) if is_record else (item,):
        if issubclass(type(part), weakref.ref):
            return weakref.ref.__call__(part)
    return None


def _entries(table: Any) -> Iterable[tuple[object, ...]]:
    """A weak table's entries, and none of any other container."""
    if issubclass(type(table), dict):
        newest = next(reversed(dict.items(table)), ())
        return [*dict.items(table)] if any(_target(part) is not None for part in newest) else ()
    if type(table) in (list, set, deque) and table:
        newest = next(iter(table)) if type(table) is set else table[-1]
        return zip([*table]) if _target(newest) is not None else ()
    return ()


def _named_roots(step: object) -> list[Root]:
    modules = [*sys.modules.items()]
    roots = [Root("module", name, [module]) for name, module in modules if not _is_our_module(name)]
    roots.append(Root("step", None, [step]))
    for thread, top in sys._current_frames().items():
        frame: types.FrameType | None = top
        while frame and thread != _thread.get_ident():
            if frame.f_locals is not frame.f_globals and not is_ours(frame.f_code.co_filename):
                function, variables = frame.f_code.co_name, [*frame.f_locals.items()]
                roots += [Root("thread", (function, name), [value]) for name, value in variables]
            frame = frame.f_back
    return roots


def _is_our_module(name: str) -> bool:
    return name.partition(".")[0] in ("leakmatrix", "__main__")


class Heap:
    """Parents come before their children, in `objects` and in `shape`."""

    def __init__(self, step: object, earlier: list[Shape], garbage: bool) -> None:
        tracked = gc.get_objects()
        self.objects: list[Any] = []
        self.shape = Shape(*(array("q") for _ in Shape._fields))
        ours = [vars(module) for name, module in [*sys.modules.items()] if _is_our_module(name)]
        own = [self, vars(self), earlier, *earlier, _sizers, *(part for s in earlier for part in s)]
        self._nodes: dict[int, int] = dict.fromkeys(map(id, [*own, *ours]), NO_PARENT)
        self._weak: dict[tuple[int, int], list[object]] = {}  # by target's address and table
        _sizers.clear()

        self._walk((NO_PARENT, root) for root in _named_roots(step))
        self._follow_weak_tables()
        tracked = [each for each in tracked if id(each) not in self._nodes]
        self._walk(_by_type(self._held_from_outside(tracked), "native"))
        self._follow_weak_tables()
        # What is left is kept by its own entry, as when a weak key's value refers to the key.
        left: dict[int, list[object]] = {}
        for (_, table), held in self._weak.items():
            left.setdefault(table, []).extend(held)
        self._walk((table, Entries(table, held)) for table, held in left.items())
        for plain in (False, True) if garbage else ():  # a class names a cycle best
            rest = (o for o in tracked if id(o) not in self._nodes)
            chosen = (o for o in rest if plain or type(o).__module__ != "builtins")
            self._walk(_by_type(chosen, "garbage"))
        del tracked, left
        self._weak.clear()
        self.shape.unexplained.extend(_unexplained(self.objects, self.objects))

    def _held_from_outside(self, rest: list[object]) -> list[object]:
        counts = _unexplained(rest, [*self.objects, *self._weak.values()], rest)
        return [each for each, others in zip(rest, counts) if others > 0]

    def _follow_weak_tables(self) -> None:
        for _ in range(WEAK_ROUNDS):
            ready = [pair for pair in self._weak if self._nodes.get(pair[0], NO_PARENT) >= 0]
            self._walk([(self._nodes[at], Entries(t, self._weak.pop((at, t)))) for at, t in ready])

    def _walk(self, starts: Iterable[tuple[int, Root | Entries]]) -> None:
        """Breadth first, a whole level at a time, which keeps the loops out of Python."""
        objects, shape = self.objects, self.shape
        below: list[Sequence[object]] = []
        for parent, start in starts:
            keys = shape.keys
            name = start[:2] if isinstance(start, Root) else (keys[parent], keys[start.table])
            row = hash(name), parent, NO_PARENT, len(start.held), 0, id(type(start))
            for column, value in zip(shape, row):
                column.append(value)
            objects.append(start)
            below.append(start.held)
        while below:
            level = self._adopt(below)
            kinds = [*map(type, level)]
            below = [*map(gc.get_referents, level)]
            for at in compress(range(len(level)), map(issubclass, kinds, repeat(TABLES))):
                below[at] = self._strong(level[at], [*below[at]], len(objects) + at)
            objects += level
            shape.widths.extend(map(len, below))
            shape.sizes.extend(map(size_of, level))
            shape.types.extend(map(id, kinds))

    def _adopt(self, below: Sequence[Sequence[object]]) -> list[object]:
        """Give a node to each child of the newest nodes that has none."""
        nodes, shape, end = self._nodes, self.shape, len(self.objects)
        children, widths = [*chain.from_iterable(below)], [*map(len, below)]
        places = dict(zip(map(id, reversed(children)), reversed(range(len(children)))))
        new = sorted(map(places.__getitem__, filterfalse(nodes.__contains__, places)))
        owners = [*chain.from_iterable(map(repeat, range(end - len(below), end), widths))]
        slots = [*chain.from_iterable(map(range, widths))]
        level, parents = [children[at] for at in new], [owners[at] for at in new]
        nodes.update(zip(map(id, level), count(end)))
        above = map(shape.keys.__getitem__, parents)
        shape.keys.extend([*map(hash, zip(above, map(id, level), map(id, map(type, level))))])
        shape.parents.extend(parents)
        shape.slots.extend(map(slots.__getitem__, new))
        return level

    def _strong(self, table: Any, children: list[object], node: int) -> list[object]:
        """A container's children, but for the entries that live only as long as a weak target."""
        if type(table) is dict and len(children) == len(table):  # string keys are left out
            children += table
        weak: set[int] = set()
        for entry in _entries(table):
            target = next((found for found in map(_target, entry) if found is not None), None)
            if target is not None:
                self._weak.setdefault((id(target), node), []).extend(entry)
                weak.update(map(id, entry))
        return [child for child in children if id(child) not in weak] if weak else children


def _unexplained(objects: list[object], *holders: list[object]) -> list[int]:
    """For each object, its references but for those of the holders and of `objects` itself."""
    seen: Counter[int] = Counter()
    for each in holders:
        seen.update(map(id, gc.get_referents(*each)))
    own = next(map(sys.getrefcount, [object()]))
    counts = [*map(sys.getrefcount, objects)]
    return [found - own - seen.get(at, 0) for found, at in zip(counts, map(id, objects))]


def _by_type(
    objects: Iterable[object], kind: Literal["native", "garbage"]
) -> list[tuple[int, Root]]:
    groups: dict[type, list[object]] = {}
    for each in objects:
        groups.setdefault(type(each), []).append(each)
    return [(NO_PARENT, Root(kind, found, held)) for found, held in groups.items()]
