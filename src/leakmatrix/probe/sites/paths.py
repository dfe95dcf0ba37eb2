"""The way from a root to an object, as Python would spell it, with a key's type for the key."""

from __future__ import annotations

import contextlib
import functools
import gc
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from leakmatrix.probe.sites.heap import NO_PARENT, Entries, Heap, Root
from leakmatrix.probe.sites.names import identifier, module_name, type_name

MOST_SEARCHED = 10_000  # objects, for a cycle
# Attributes that C types compute, and that only hand out a reference which the object has.
COMPUTED: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.BuiltinFunctionType: ("__self__",),
    types.TracebackType: ("tb_next",),
    types.FrameType: ("f_back",),
    BaseException: ("args", "__traceback__", "__context__", "__cause__"),
}
FRAMES = {
    types.GeneratorType: "gi_frame",
    types.CoroutineType: "cr_frame",
    types.AsyncGeneratorType: "ag_frame",
}


class Link(NamedTuple):
    """One step of a path. Its name is checked only if it is shown, since that takes time."""

    form: str
    name: str | type = ""

    def __str__(self) -> str:
        name = self.name
        shown = (name and identifier(name)) if isinstance(name, str) else type_name(name)
        return self.form.format(shown)


class Paths:
    def __init__(self, heap: Heap) -> None:
        self._objects, self._parents = heap.objects, heap.shape.parents
        self._labels: dict[int, dict[int, Link]] = {}  # by parent's node and child's address

    def line(self, node: int) -> list[int]:
        """The nodes from a root to this one. The entries of a weak table are below the table."""
        nodes = []
        while node != NO_PARENT:
            nodes.append(node)
            found = self._objects[node]
            node = found.table if type(found) is Entries else self._parents[node]
        return nodes[::-1]

    def spell(self, nodes: list[int]) -> str:
        return "".join(map(self.link, nodes))

    def link(self, node: int) -> str:
        """From a node's parent to it."""
        child, above = self._objects[node], self._parents[node]
        if type(child) is Root:
            return _root(child)
        parent = self._objects[above]
        if type(child) is Entries:
            return f"[<{type_name(type(parent))}>]" if above != child.table else ""
        if type(parent) in (Root, Entries):
            return ""
        if above not in self._labels:
            owner = self._objects[self._parents[above]]
            self._labels[above] = {id(part): label for label, part in labelled(owner, parent)}
        return str(self._labels[above].get(id(child), Link(".<{}>", type(child))))


def _root(root: Root) -> str:
    if root.kind == "module":
        return module_name(root.name)
    if root.kind == "thread":
        return "<{}() in a thread>.{}".format(*map(identifier, root.name))
    return "step" if root.kind == "step" else f"<{type_name(root.name)}>"


def cycle(start: object) -> str | None:
    """The shortest way from an object back to itself."""
    seen: set[int] = set()
    waiting: deque[tuple[object, object, tuple[Link, ...]]] = deque([(None, start, ())])
    while waiting and len(seen) < MOST_SEARCHED:
        owner, parent, way = waiting.popleft()
        labels = {id(part): label for label, part in labelled(owner, parent)}
        for child in gc.get_referents(parent):
            further = (*way, labels.get(id(child), Link(".<{}>", type(child))))
            if child is start:
                return "".join(map(str, further))
            shared = issubclass(type(child), (type, types.ModuleType))
            shared |= type(parent) is types.FunctionType and type(child) is dict  # its globals
            if id(child) not in seen and not shared:
                seen.add(id(child))
                waiting.append((parent, child, further))
    return None


def _namespace(owner: object) -> object:
    """Without running any code of the owner's."""
    if issubclass(type(owner), type):
        return next((child for child in gc.get_referents(owner) if type(child) is dict), None)
    try:
        return object.__getattribute__(owner, "__dict__")
    except Exception:
        return None


def labelled(owner: Any, parent: Any) -> Iterator[tuple[Link, object]]:
    """What `parent`, which `owner` holds, refers to. Of two names for one object the last wins."""
    kind = type(parent)
    if issubclass(kind, dict):
        yield from _entries(parent, are_attributes=_namespace(owner) is parent)
    elif type(owner) is types.FunctionType and id(parent) == id(owner.__closure__ or owner):
        yield from zip((Link(".{}", name) for name in owner.__code__.co_freevars), parent)
    elif base := next((base for base in (list, tuple, deque) if issubclass(kind, base)), None):
        yield from ((Link(f"[{at}]"), item) for at, item in enumerate([*base.__iter__(parent)]))
    elif kind in (types.CellType, functools._lru_cache_wrapper):
        link = Link("" if kind is types.CellType else ".<cache>")
        yield from ((link, part) for part in gc.get_referents(parent))
    elif frame := _frame_of(parent):
        yield Link(""), frame
        yield from ((Link(".<locals>.{}", name), held) for name, held in [*frame.f_locals.items()])
    yield from _fields(parent)
    if kind is types.FunctionType:
        yield Link(".<closure>"), parent.__closure__
    if type(namespace := _namespace(parent)) is dict:
        yield from _entries(namespace, are_attributes=True)
        yield Link(""), namespace


def _entries(table: Any, *, are_attributes: bool) -> Iterator[tuple[Link, object]]:
    for key, value in [*dict.items(table)]:
        yield Link(".<key>"), key
        is_name = are_attributes and type(key) is str
        yield Link(".{}", key) if is_name else Link("[<{}>]", type(key)), value


def _frame_of(found: object) -> types.FrameType | None:
    if type(found) is types.FrameType:
        return found
    return getattr(found, FRAMES[type(found)]) if type(found) in FRAMES else None


def _fields(parent: object) -> Iterator[tuple[Link, object]]:
    """Slots, and the members of C types."""
    for base in type(parent).__mro__:
        for name, field in [*vars(base).items()]:
            if type(field) is types.MemberDescriptorType or name in COMPUTED.get(base, ()):
                with contextlib.suppress(AttributeError):  # the slot is empty
                    is_slot = "__slots__" in vars(base)  # any other is named in C
                    yield Link(".{}", name) if is_slot else Link(f".{name}"), field.__get__(parent)
