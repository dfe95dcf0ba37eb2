"""Who holds what has grown between two walks, in words that come from code and never from data."""

from __future__ import annotations

import contextlib
import functools
import gc
import marshal
import re
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

from leakmatrix.probe.program.inside.walk import GRAPH, PLAIN, TEXT, Walk, Way, is_own
from leakmatrix.probe.sites.heap import collector_off
from leakmatrix.probe.sites.names import identifier, module_name, place, type_name
from leakmatrix.probe.sites.paths import Link, labelled

Sums = dict[int, tuple[int, float, float]]  # for each way: the one before it, its count, its bytes

MOST = 6  # holders
MOST_LINES = 3
CHAIN = 3  # objects of one class on a path
STORES = r"append|appendleft|add|extend|insert|update|setdefault|put|put_nowait|push|write"


class Gain:
    def __init__(self) -> None:
        self.size = self.items = 0.0
        self.sort, self.item = PLAIN, (0.0, -1)  # the bytes and a node of what it gains most of


def search(packed: bytes | None, is_deep: bool) -> tuple[bytes, dict[str, Any]]:
    """Walk, and tell what has grown since an earlier walk, as verdict/timeline.py has a Search.

    A walk's sums and its bytes of garbage are kept packed, since they stay in the program's heap.
    """
    collects = gc.isenabled() and gc.get_threshold()[0] > 0
    with collector_off():
        walk = Walk(is_deep)
        earlier = marshal.loads(packed) if packed else None
        garbage = zip(walk.garbage, earlier[1] if earlier else walk.garbage)
        old, young = (now - before for now, before in garbage)
        gains = _gains(earlier[0], walk.ways) if earlier else {}
        least = max((gain.size for gain in gains.values()), default=0) / 50
        gains = {key: gain for key, gain in gains.items() if gain.items or gain.size >= least}
        # Objects of a library may stand for far more memory than Python knows of.
        largest = sorted(gains, key=lambda key: -gains[key].size)[: MOST // 2]
        most = sorted(gains, key=lambda key: (-gains[key].sort, -gains[key].items))
        keys = [*dict.fromkeys([*largest, *most])][:MOST]
        paths = [_path(walk, walk.ways[key].node) for key in keys]
        before = [*map(id, gc.get_referents(*(o for _, path in paths for o in path[:-1])))]
        holders = [_describe(walk, *path, gains[key]) for path, key in zip(paths, keys)]
        after = map(id, gc.get_referents(*(o for _, path in paths for o in path[:-1])))
        if not is_deep and before != [*after]:  # to name an attribute has made its object's dict
            walk = Walk(False)
        survey = {key: (w.parent, w.count, w.size) for key, w in walk.ways.items()}, walk.garbage
        del walk, paths, after
    found = {"holders": holders, "garbage": old + young, "old_garbage": old, "collects": collects}
    return marshal.dumps(survey, 2), {**found, "all_garbage": sum(survey[1])}


def _gains(earlier: Sums, ways: dict[int, Way]) -> dict[int, Gain]:
    """What each way has gained goes to the nearest one before it that has no more objects."""
    holder_of: dict[int, int] = {0: 0}
    gains: dict[int, Gain] = {}
    for key, way in ways.items():  # each comes after the one before it
        _, count, size = earlier.get(key, (0, 0, 0))
        above = holder_of[way.parent]
        is_more = way.count > 1.001 * count or way.count >= count + 1
        holder = holder_of[key] = above if is_more or above != way.parent else key
        if way.size != size or is_more:
            gain = gains.setdefault(holder, Gain())
            gain.size += way.size - size
            if is_more or holder == key:
                gain.sort = max(gain.sort, way.sort)
            if holder == way.parent and way.count - count > 0:
                gain.items = max(gain.items, way.count - count)
                gain.item = max(gain.item, (way.size - size, way.node))
    for key, (parent, _, size) in earlier.items():
        if key not in ways:
            holder = holder_of[key] = holder_of[parent]
            gains.setdefault(holder, Gain()).size -= size
    return {key: gain for key, gain in gains.items() if key and gain.size > 0}


def _path(walk: Walk, node: int) -> tuple[tuple[Any, str], list[Any]]:
    """A variable, and the objects that lead from it to this one."""
    line = [node]
    while walk.parents[line[-1]] >= 0:
        line.append(walk.parents[line[-1]])
    return walk.roots[line[-1]], [walk.objects[node] for node in reversed(line)]


def _describe(walk: Walk, root: tuple[Any, str], path: list[Any], gain: Gain) -> dict[str, Any]:
    owner, variable = root
    found = path[-1]
    bound = next(filter(None, (_bound(found, each) for each in path[-3:])), None)
    what = f"a {type_name(type(found))}"
    if (item := gain.item[1]) >= 0:
        what += f" of {type_name(type(walk.objects[item]))}"
    if gain.sort == GRAPH:
        what += " with its graph" if item < 0 else ", each with its graph"
    kinds = [*map(type, path)]
    linked = (at for at, kind in enumerate(kinds) if kind is not dict and kinds.count(kind) > CHAIN)
    if (start := next(linked, None)) is not None:
        path, what = path[: start + 1], f"a chain of {type_name(kinds[start])}"
    name = _root(owner, variable, path[0]) + "".join(map(str, _links(path)))
    # A log of numbers or lines is meant to grow. A table or a queue of them hardly is.
    most = TEXT if type(found) is list else PLAIN
    is_log = type(found) in (list, dict) or type_name(type(found)) == "array.array"
    return {
        "name": name,
        "what": what,
        "lines": _lines(name, owner, path),
        "size": gain.size,
        "items": gain.items,
        "is_plain": is_log and start is None and gain.sort <= most and not _is_table(found),
        "has_graphs": gain.sort == GRAPH,
        "bound": bound,
    }


def _is_table(found: Any) -> bool:
    return type(found) is dict and type(next(iter(found), 0)) is not int


def _bound(found: Any, owner: Any) -> int | None:
    """The most items that a container of Python's own will take. Its items may grow without end."""
    if type(owner) is functools._lru_cache_wrapper:
        cache = owner.cache_info()
        is_cache = found is owner or (type(found) is dict and len(found) == cache.currsize)
        return cache.maxsize if is_cache else None
    if issubclass(type(owner), getattr(sys.modules.get("queue"), "Queue", ())):
        return (found is vars(owner).get("queue") and int(vars(owner).get("maxsize", 0))) or None
    return found.maxlen if type(found) is deque else None


def _root(owner: Any, variable: str, value: object) -> str:
    if type(owner) is types.CodeType:
        is_self = variable == "self" and type(value).__name__.isidentifier()
        return identifier(type(value).__name__ if is_self else variable)
    module = vars(owner).get("__name__", "")
    prefix = "" if module in ("__main__", "__mp_main__") else f"{module_name(module)}."
    return prefix + identifier(variable)


def _links(path: list[Any]) -> Iterator[Link]:
    for owner, parent, child in zip([None, *path], path, path[1:]):
        found = [link for link, part in labelled(owner, parent) if part is child]
        yield found[-1] if found else Link(".<{}>", type(child))


def _lines(name: str, owner: Any, path: list[Any]) -> tuple[str, ...]:
    """The lines that store into it, from the text of the files that may."""
    for cache in (each for each in path if type(each) is functools._lru_cache_wrapper):
        if type(function := vars(cache).get("__wrapped__")) is types.FunctionType:
            return (place(function.__code__.co_filename, function.__code__.co_firstlineno),)
    if not (words := re.findall(r"\w+", re.sub(r"<[^>]*>|\[\d+\]|__\w+__", "", name))):
        return ()
    modules = [m for m in [*sys.modules.values()] if type(m) is types.ModuleType]
    classes = {type(each).__module__ for each in path}
    files = [owner.co_filename if type(owner) is types.CodeType else vars(owner).get("__file__")]
    files += [vars(m).get("__file__") for m in modules if is_own(vars(m).get("__file__"))]
    files += [vars(m).get("__file__") for m in modules if vars(m).get("__name__") in classes]
    texts = {}
    for file in dict.fromkeys(files):
        if type(file) is str and file.endswith(".py"):
            with contextlib.suppress(OSError), open(file, errors="replace") as source:
                texts[file] = source.read().split("\n")
    for word in reversed(words):
        stores = rf"\b{word}(\[.*\])*(\.({STORES})\(|\[.*\]\s*=[^=]|\s*\+=|\s*=.*\b{word}\b)"
        found = [
            place(file, number)
            for file, text in texts.items()
            for number, line in enumerate(text, 1)
            if word in line and re.search(stores, line.partition("#")[0])
        ]
        if found:
            return tuple(found[:MOST_LINES])
    return ()
