"""One bounded walk over the objects that a running program holds, summed by the way to them.

The items of a container share one way, so a list that grows is a way whose count rises. Of a large
container only a sample is visited. No method of the program's classes is called.
"""

from __future__ import annotations

import gc
import sys
import types
from collections import Counter, deque
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

from leakmatrix.probe.sites.heap import CONTAINERS, size_of
from leakmatrix.probe.sites.names import is_ours

MOST_OBJECTS = {False: 60_000, True: 500_000}  # by whether the walk takes in the libraries
MOST_TRACKED = 2_000_000  # objects among which to look for garbage
SAMPLE = 301  # odd, since a dict's keys and values come in turn
MOST_ATTRIBUTES = 512
ANY = -1  # the slot of an item
TENSOR_BYTES, LEAST_ON_CARD = 400, 512  # beside its data, and the least that a pool hands out
NUMBERS = (float, int, complex, bool, type(None))
SHORT_TEXT = 256
SIZED = ("jax", "jaxlib", "cupy", "pyarrow")  # whose arrays tell their `nbytes`
# What an object is: a number or a record that may hold some, text, or anything else.
PLAIN, TEXT, OTHER, GRAPH = range(4)


def is_own(file: object) -> bool:
    """Whether it is the program's and no library's, as native/rounds.c tells them apart."""
    libraries = ("-packages/", "/lib/python3", "/lib64/python3", "<frozen")
    return type(file) is str and not (is_ours(file) or any(part in file for part in libraries))


class Way:
    """All the objects that are reached in the same way."""

    __slots__ = ("count", "node", "parent", "size", "sort", "width")

    def __init__(self, parent: int, node: int) -> None:
        self.parent, self.node = parent, node  # the way before it, and its widest object
        self.count = self.size = 0.0
        self.sort, self.width = PLAIN, 0


class Walk:
    def __init__(self, is_deep: bool) -> None:
        self.ways: dict[int, Way] = {}
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.roots: dict[int, tuple[Any, str]] = {}  # by node: a module or code, and a variable
        self._storages: set[int] = set()
        self._is_deep = is_deep
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        self._tensor = getattr(torch, "Tensor", None)
        self._array, self._scalar = getattr(numpy, "ndarray", ()), getattr(numpy, "generic", ())
        modules = [each for each in [*sys.modules.values()] if type(each) is types.ModuleType]
        self._seen = {id(each) for module in modules for each in (module, vars(module))}
        waiting = garbage() if is_deep else ([], [])  # before our references would hide it
        own = [m for m in modules if is_own(vars(m).get("__file__")) or _is_main(m)]
        self._own = {vars(module).get("__name__") for module in own}
        self._walk([*_globals(sorted(own, key=_is_main, reverse=True)), *_locals(own=True)])
        if is_deep:
            self._walk([*_globals(modules), *_locals(own=False)])
        self.garbage = [*map(self._bytes_behind, waiting)]

    def _bytes_behind(self, objects: list[object]) -> float:
        """Those that only these lead to."""
        kept, self.ways = self.ways, {}
        self._walk([(None, "", each) for each in objects[: MOST_OBJECTS[True]]])
        found, self.ways = self.ways, kept
        return sum(way.size for way in found.values())

    def _walk(self, roots: list[tuple[Any, str, object]]) -> None:
        waiting: deque[tuple[Any, int, int, object, float]] = deque()
        for owner, name, value in roots:
            if self._is_new(value):
                self.roots[len(self.objects) + len(waiting)] = owner, name
                waiting.append((value, -1, 0, (id(owner), name), 1))
        most = len(self.objects) + MOST_OBJECTS[self._is_deep]
        while waiting:
            found, parent, before, slot, weight = waiting.popleft()
            node, key = len(self.objects), hash((before, slot, id(type(found))))
            self.objects.append(found)
            self.parents.append(parent)
            way = self.ways.get(key) or self.ways.setdefault(key, Way(before, node))
            size, sort, children, are_items = self._look_at(found)
            way.count += weight
            way.size += weight * size
            way.sort = max(way.sort, sort)
            if len(children) > way.width:
                way.node, way.width = node, len(children)
            if are_items and len(children) > SAMPLE:
                sample = children[:: len(children) // SAMPLE | 1]
                children, weight = sample, weight * len(children) / len(sample)
            for at, child in enumerate(children if node + len(waiting) < most else ()):
                if self._is_new(child):
                    waiting.append((child, node, key, ANY if are_items else at, weight))

    def _is_new(self, found: object) -> bool:
        kind = type(found)
        if id(found) in self._seen or kind is types.CodeType or kind is types.ModuleType:
            return False
        if not self._is_deep and issubclass(kind, type):
            name = type.__getattribute__(found, "__dict__").get("__module__")
            if type(name) is not str or name not in self._own:
                return False
        self._seen.add(id(found))
        return True

    def _look_at(self, found: Any) -> tuple[int, int, list[Any], bool]:
        """Its own bytes, its sort, what it refers to, and whether those are items."""
        kind, size = type(found), (size_of(found) + 15) & -16
        if kind is str:
            return size, TEXT if size < SHORT_TEXT else OTHER, [], False
        if kind is bytes or id(kind) in _NUMBERS or issubclass(kind, self._scalar):
            return size, OTHER if kind is bytes or size > SHORT_TEXT else PLAIN, [], False
        children = gc.get_referents(found)
        if issubclass(kind, CONTAINERS):
            is_named = issubclass(kind, dict) and len(children) == dict.__len__(found)
            if is_named and len(children) > MOST_ATTRIBUTES:
                children, is_named = [*children, *dict.keys(found)], False
            return size + 16, PLAIN, children, not is_named
        if kind is self._tensor:
            size, sort = self._in_tensor(found)
            return size, sort, children, False
        if kind is self._array:  # which the collector does not look into
            return size, PLAIN if found.size <= 1 else OTHER, [found.base], False
        package = str(type.__getattribute__(kind, "__module__")).partition(".")[0]
        if package in SIZED:
            try:
                size = max(LEAST_ON_CARD, int(found.nbytes)) + TENSOR_BYTES
                return size, PLAIN if found.shape == () else OTHER, [], False
            except Exception:  # it is no array
                pass
        is_record = package == "array" or "__dataclass_fields__" in vars(kind)
        return size + 48, PLAIN if is_record else OTHER, children, False

    def _in_tensor(self, tensor: Any) -> tuple[int, int]:
        """A view holds all of its storage. What a graph holds cannot be asked without effects."""
        sort = GRAPH if tensor.grad_fn is not None else OTHER
        try:
            storage = tensor.untyped_storage()
            size, address = storage.nbytes(), storage.data_ptr()
        except Exception:  # a sparse one has none
            return TENSOR_BYTES, sort
        sort = PLAIN if sort == OTHER and size <= 8 else sort
        size = 0 if address in self._storages else max(size, LEAST_ON_CARD * tensor.is_cuda)
        self._storages.add(address)
        return TENSOR_BYTES + size, sort


_NUMBERS = frozenset(map(id, NUMBERS))  # a metaclass may define equality


def _is_main(module: object) -> bool:
    return vars(module).get("__name__") in ("__main__", "__mp_main__")


def _globals(modules: list[Any]) -> Iterator[tuple[Any, str, object]]:
    for module in modules:
        for name, value in [*vars(module).items()]:
            if type(name) is str and not name.startswith("__"):
                yield module, name, value


def _runs_own_code(frame: types.FrameType) -> bool:
    """Code with no file is the program's under `python -c`. Elsewhere a library has made it."""
    file = frame.f_code.co_filename
    return frame.f_globals.get("__name__") == "__main__" if file[:1] == "<" else is_own(file)


def _locals(*, own: bool) -> Iterator[tuple[Any, str, object]]:
    """The outermost calls first, whose names are the ones that a reader knows."""
    for top in sys._current_frames().values():
        frames = [top]
        while frames[-1].f_back:
            frames.append(frames[-1].f_back)
        for frame in reversed(frames):
            code = frame.f_code
            if is_ours(code.co_filename) or (own and not _runs_own_code(frame)):
                continue
            variables = frame.f_locals
            found = [*variables.items()] if hasattr(variables, "items") else []
            # Before 3.13 this is a copy that stays with the frame, and would keep its values alive.
            is_copy = type(variables) is dict and code.co_flags & 1  # CO_OPTIMIZED
            if is_copy and not frame.f_trace and sys.getrefcount(variables) <= 3:
                for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                    variables.pop(name, None)
            yield from ((code, name, value) for name, value in found if not name.startswith("__"))


def garbage() -> tuple[list[object], list[object]]:
    """What the collector would free: in its oldest generation, and in the others. It is not run."""
    if sys.getallocatedblocks() > 4 * MOST_TRACKED:
        return [], []
    # Another thread may be filling a tuple, which must not be shared until something holds it.
    # A list display is made first. It would hold itself, and so keep every object from being freed.
    objects = list(filterfalse(tuple.__instancecheck__, gc.get_objects()))[:MOST_TRACKED]
    known, level = dict(zip(map(id, objects), objects)), objects
    while level:
        tuples = filter(gc.is_tracked, filter(tuple.__instancecheck__, gc.get_referents(*level)))
        level = [*{id(each): each for each in tuples if id(each) not in known}.values()]
        known.update(zip(map(id, level), level))
    del objects
    inner = Counter(map(id, gc.get_referents(*known.values())))
    ours = next(map(sys.getrefcount, {0: object()}.values()))
    counts = [*map(sys.getrefcount, known.values())]
    held = [at for at, count in zip(known, counts) if count - ours > inner.get(at, 0)]
    while held:
        level = [*map(known.pop, held)]
        held = [*known.keys() & map(id, gc.get_referents(*level))]
    old = [*map(known.pop, known.keys() & map(id, gc.get_objects(2)))]
    return old, [*known.values()]
