"""Who holds the Python objects that accumulate.

Three walks are compared. An object that all three find below the same holders is *lasting*; every
other one counts towards its nearest lasting holder. A holder is named when that sum grows in both
windows. So a container, a chain and a tuple that is replaced by a longer one are all the same
case, and a full cache whose items come and go is none.
"""

from __future__ import annotations

import re
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from leakmatrix.model.sites import Site
from leakmatrix.model.units import format_number
from leakmatrix.probe.sites.census import MOST, largest
from leakmatrix.probe.sites.heap import Entries, Heap, Root, Shape, collector_off, items_of
from leakmatrix.probe.sites.names import type_name
from leakmatrix.probe.sites.paths import Paths, cycle

SAMPLE = 20  # of a container's items, to say what it holds
CHAIN = 5  # equal links on one path
TYPES = 4  # named for each holder
SMALL = 256  # bytes
EACH_STEP = 0.5  # objects or references per step, from which on every step is taken to add one
# A size that changes at random may rise twice, but seldom at one rate.
STEADY_SIZE, STEADY_COUNT = 0.75, 0.25
# Everything refers to these, much of it unseen by the collector.
SHARED = (type, types.ModuleType, types.CodeType, str, int, type(None))


class Load(NamedTuple):
    """What a lasting object holds in one walk."""

    references: int = 0
    objects: int = 0
    size: int = 0


class Tally:
    """One walk, summed by the lasting objects."""

    def __init__(self, shape: Shape, lasting: set[int]) -> None:
        self.shape = shape
        self.nodes = {key: node for node, key in enumerate(shape.keys) if key in lasting}
        self.below: dict[int, list[int]] = defaultdict(list)  # only what does not last
        self.objects: Counter[int] = Counter()  # at and below a node, likewise
        self.sizes: Counter[int] = Counter()
        for node in reversed(range(len(shape.keys))):
            if shape.keys[node] not in lasting:
                self.objects[node] += shape.types[node] != id(Entries)
                self.sizes[node] += shape.sizes[node]
                parent = shape.parents[node]
                self.below[parent].append(node)
                self.objects[parent] += self.objects[node]
                self.sizes[parent] += self.sizes[node]

    def load(self, keys: Sequence[int]) -> Load:
        nodes, shape = [self.nodes[key] for key in keys], self.shape
        return Load(
            sum(shape.widths[node] for node in nodes),
            sum(self.objects[node] for node in nodes),
            sum(self.sizes[node] + shape.sizes[node] for node in nodes),
        )

    def slots(self, key: int) -> dict[int, Load]:
        shape = self.shape
        return {
            shape.slots[node]: Load(0, self.objects[node], self.sizes[node])
            for node in self.below[self.nodes[key]]
        }

    def levels(self, nodes: Sequence[int]) -> Iterator[Sequence[int]]:
        while nodes:
            yield nodes
            nodes = [child for node in nodes for child in self.below.get(node, ())]

    def types_below(self, nodes: Sequence[int]) -> Counter[int]:
        return Counter(self.shape.types[node] for level in self.levels(nodes) for node in level)


def _rise(values: Sequence[int], steady: float = 0) -> int:
    """The lesser rise of the two windows."""
    low, high = sorted((values[1] - values[0], values[2] - values[1]))
    return low if low > 0 and low >= steady * high else 0


def _growth(loads: Sequence[Load]) -> Load | None:
    references, objects, sizes = zip(*loads)
    counts = _rise(references, STEADY_COUNT), _rise(objects, STEADY_COUNT)
    grown = Load(*counts, _rise(sizes, 0 if any(counts) else STEADY_SIZE))
    return grown if any(grown) else None


def _is_stray(grown: Load) -> bool:
    """One small object in a whole window comes from the looking, and not from the steps."""
    return grown.objects == 1 and grown.references <= 1 and grown.size < SMALL


class Comparison:
    def __init__(self, heap: Heap, shapes: Sequence[Shape], steps: int) -> None:
        lasting = set(shapes[0].keys).intersection(*(shape.keys for shape in shapes[1:]))
        self._walks = [Tally(shape, lasting) for shape in shapes]
        self._last, self._objects, self._steps = self._walks[-1], heap.objects, steps
        self._paths = Paths(heap)
        self._types = {id(kind): kind for kind in {*map(type, heap.objects)} - {Root, Entries}}

    def types(self) -> Iterator[Site]:
        for name, rate in self._gains([Counter(walk.shape.types) for walk in self._walks], MOST):
            yield Site("type", name, rate)

    def _gains(self, counts: Sequence[Counter[int]], most: int) -> list[tuple[str, float]]:
        """The types that gain most objects, and how many per step."""
        rises = Counter({at: _rise([each[at] for each in counts]) for at in self._types})
        found = (+rises).most_common(most)
        return [(type_name(self._types[at]), rise / self._steps) for at, rise in found]

    def holders(self) -> Iterator[Site]:
        """Holders that differ only in a subscript count as one, such as the lists in a dict."""
        groups: dict[str, dict[int, str]] = defaultdict(dict)
        for key in self._changed():
            path = self._paths.spell(self._paths.line(self._last.nodes[key]))
            groups[re.sub(r"\[\d+\]", "[*]", path)][key] = path
        for general, paths in groups.items():
            keys = [*paths]
            grown = _growth([walk.load(keys) for walk in self._walks])
            if grown and not _is_stray(grown):
                key = max(keys, key=self._change)
                shown = general if len({*paths.values()}) > 1 else paths[key]
                for site in self._sites(keys, key, grown):
                    holder = site.holder and site.holder.replace(paths[key], shown, 1)
                    yield replace(site, what=site.what.replace(paths[key], shown, 1), holder=holder)

    def lost_references(self) -> Iterator[Site]:
        first, middle, last = self._walks
        before, between, after = (walk.shape.unexplained for walk in self._walks)
        for key, node in last.nodes.items():
            if after[node] > between[middle.nodes[key]] > before[first.nodes[key]]:
                values = [walk.shape.unexplained[walk.nodes[key]] for walk in self._walks]
                rise, kind = _rise(values, STEADY_SIZE), type(self._objects[node])
                if rise >= EACH_STEP * self._steps and not issubclass(kind, SHARED):
                    path = self._paths.spell(self._paths.line(node))
                    what = f"{path}, a {type_name(kind)}"
                    yield Site("reference", what, rise / self._steps, holder=path)

    def _changed(self) -> Iterator[int]:
        first, _, last = self._walks
        old, new = first.shape, last.shape
        for key, node in last.nodes.items():
            was = first.nodes[key]
            resized = new.widths[node] != old.widths[was] or new.sizes[node] != old.sizes[was]
            if (resized or node in last.below or was in first.below) and any(self._change(key)):
                yield key

    def _change(self, key: int) -> Load:
        first, _, last = (walk.load([key]) for walk in self._walks)
        return Load(*(new - old for old, new in zip(first, last)))

    def _sites(self, keys: Sequence[int], key: int, grown: Load) -> Iterator[Site]:
        """The holder itself where it has ever more references; else its attributes that grow."""
        last, node = self._last, self._last.nodes[key]
        roots = [[n for k in keys for n in w.below.get(w.nodes[k], ())] for w in self._walks]
        if grown.references or not last.below.get(node):
            yield self._site(self._paths.line(node), grown, roots)
            return
        slots = [walk.slots(key) for walk in self._walks]
        rising = {
            slot: rise
            for slot in slots[-1]
            if (rise := _growth([each.get(slot, Load()) for each in slots]))
        }
        if len(keys) > 1 or not rising:  # the slots of one are not those of the next
            heaviest = max(rising or slots[-1], key=(rising or slots[-1]).__getitem__)
            child = next(n for n in last.below[node] if last.shape.slots[n] == heaviest)
            yield self._site(self._paths.line(self._bottom(child)), grown, roots)
            return
        for slot, rise in rising.items():
            own = [[n for n in r if w.shape.slots[n] == slot] for w, r in zip(self._walks, roots)]
            yield self._site(self._paths.line(self._bottom(own[-1][0])), rise, own)

    def _lasts(self, node: int) -> bool:
        return self._last.shape.keys[node] in self._last.nodes

    def _bottom(self, node: int) -> int:
        """Go down for as long as one child has most of what is below."""
        last = self._last
        while children := last.below.get(node):
            weak = [child for child in children if type(self._objects[child]) is Entries]
            strong = last.sizes[node] - sum(last.sizes[child] for child in weak)
            child = max({*children} - {*weak}, key=last.sizes.__getitem__, default=None)
            if child is None or 2 * last.sizes[child] < strong:
                break
            node = child
        return node

    def _site(self, line: list[int], grown: Load, roots: Sequence[Sequence[int]]) -> Site:
        found = self._objects[line[-1]]
        kinds = [walk.types_below(nodes) for walk, nodes in zip(self._walks, roots)]
        held = [f"{format_number(rate)} {name}" for name, rate in self._gains(kinds, TYPES)]
        items = grown.references // (1 + issubclass(type(found), dict))  # a key and its value
        heights = [len([*walk.levels(nodes)]) for walk, nodes in zip(self._walks, roots)]
        chain = self._chain(line) if _rise(heights) else None
        holder, what = chain or self._container(line)
        count = (grown.objects if chain or not items else items) / self._steps
        stack = (f"gains {', '.join(held)}",) if held else ()
        what = f"{holder}, {what}" if holder else what
        return Site("holder", what, count, grown.size / self._steps, stack, holder)

    def _chain(self, line: list[int]) -> tuple[str, str] | None:
        objects, paths = self._objects, self._paths
        links = [(type(objects[above]), type(objects[node])) for above, node in zip(line, line[1:])]
        new = [at for at, node in enumerate(line[1:]) if not self._lasts(node)]
        repeated = {link for link, n in Counter(links[at] for at in new).items() if n >= CHAIN}
        start = next((at for at in new if links[at] in repeated), None)
        if start is None:
            return None
        while start and links[start - 1] in repeated:  # a chain that grows at its tail is older
            start -= 1
        # The link is shown from one object of a class to the next, not from a dict or a tuple.
        kinds = [above for above, _ in links[start:] if (above, _) in repeated]
        kind = next((kind for kind in kinds if kind not in (dict, tuple, list)), kinds[0])
        first, second, *_ = (
            at for at, node in enumerate(line) if type(objects[node]) is kind and at >= start
        )
        through = paths.spell(line[first + 1 : second + 1])
        return paths.spell(line[: first + 1]), f"a chain of {type_name(kind)} through {through}"

    def _container(self, line: list[int]) -> tuple[str | None, str]:
        """Its path, unless no Python object holds what grows, and what it is."""
        found, path = self._objects[line[-1]], self._paths.spell(line)
        if type(found) is Root:
            name = path[1:-1]
            if found.kind == "native":
                return None, f"native code, or a reference that was lost: {name}"
            way = next(filter(None, map(cycle, found.held[-SAMPLE:])), None)
            return None, f"garbage: {name}" + (f" in a cycle through {way}" if way else "")
        if type(found) is Entries:
            return path, "a weak table whose entries keep themselves alive"
        kind, items = type_name(type(found)), items_of(found)
        if not items:
            return path, f"a {kind}"
        usual = type_name(Counter(map(type, items[-SAMPLE:])).most_common(1)[0][0])
        return path, f"a {kind} {'keyed by' if issubclass(type(found), dict) else 'of'} {usual}"


def find(step: object, advance: Callable[[int], object], steps: int, garbage: bool) -> list[Site]:
    """With `garbage`, objects that only wait for the collector count too."""
    shapes: list[Shape] = []
    for _ in range(2):
        with collector_off():
            shapes.append(Heap(step, shapes, garbage).shape)
        advance(steps)
    with collector_off():
        return _compared(Heap(step, shapes, garbage), shapes, steps)


def _compared(heap: Heap, shapes: Sequence[Shape], steps: int) -> list[Site]:
    comparison = Comparison(heap, [*shapes, heap.shape], steps)
    held = [*comparison.holders()]
    # Native objects hide their references from the collector, so those that pile up explain them.
    lost = () if sum(site.count for site in held) >= EACH_STEP else comparison.lost_references()
    return largest([*comparison.types(), *held, *lost])
