"""The blocks in use inside a framework's pool, by the line of Python that asked for each."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, Optional

from leakmatrix.model.meters import MIB
from leakmatrix.model.sites import Site
from leakmatrix.probe.sites.census import Census, Key, alive, growing
from leakmatrix.probe.sites.names import call, is_ours
from leakmatrix.probe.sites.stacks import Frame
from leakmatrix.probe.worker.pools import Jax

FULLER = 1.02  # times the last list of JAX's arrays, before another is taken
DEPTH = 4  # frames outside the framework
# These interfaces are not stable, and the other tools' sites must not be lost.
UNSTABLE = (AttributeError, TypeError, KeyError, RuntimeError)

Block = tuple[int, Iterable[Frame]]  # bytes, and the innermost call first
Blocks = Callable[[], Iterable[Block]]
Event = tuple[int, Optional[Block]]  # an address, and what is made there; None frees it


def _size(block: dict[str, Any]) -> int:
    """As the meter counts it: a small block is rounded up, and a large one may have spare bytes."""
    return int(block["size" if block["size"] <= MIB else "requested_size"])


@contextlib.contextmanager
def _torch(torch: Any) -> Iterator[Blocks]:
    if not torch.cuda.is_initialized():
        yield list
        return
    memory = torch.cuda.memory
    memory._record_memory_history("state", context="state", stacks="python")
    yield lambda: (
        (_size(block), ((f["name"], f["filename"], f["line"]) for f in block["frames"]))
        for segment in memory._snapshot()["segments"]
        for block in segment["blocks"]
        if block["state"] == "active_allocated" and "frames" in block
    )
    memory._record_memory_history(None)


def _hook(cupy: Any, tell: Callable[[int, Block | None], object]) -> Any:
    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "leakmatrix"

        def malloc_postprocess(self, pmem_id: int, mem_size: int, **_: object) -> None:
            stack = traceback.walk_stack(sys._getframe(1))
            frames = [(f.f_code.co_name, f.f_code.co_filename, n) for f, n in stack]
            tell(pmem_id, (mem_size, frames))

        def free_postprocess(self, pmem_id: int, **_: object) -> None:
            tell(pmem_id, None)

    return Hook()


@contextlib.contextmanager
def _cupy(cupy: Any) -> Iterator[Blocks]:
    live: dict[int, Block] = {}
    with _hook(cupy, lambda at, block: live.update({at: block}) if block else live.pop(at, None)):
        yield lambda: list(live.values())


def _frames(made: Any) -> Iterator[Frame]:
    yield from ((f.function_name, f.file_name, f.line_num) for f in made.frames)


def _buffers(jax: Any) -> list[Block]:
    """Several arrays may be one buffer, as an array and its shard are."""
    buffers = {
        shard.data.unsafe_buffer_pointer(): (shard.data.nbytes, _frames(array.traceback))
        for array in jax.live_arrays()
        if array.traceback
        for shard in array.addressable_shards
    }
    return list(buffers.values())


@contextlib.contextmanager
def _jax(jax: Any) -> Iterator[Blocks]:
    yield partial(_buffers, jax)


FRAMEWORKS = {"torch": ("torch", _torch), "cupy": ("CuPy", _cupy), "jax": ("JAX", _jax)}


def _stack(package: str, frames: Iterable[Frame]) -> tuple[str, ...]:
    """The caller's lines, which the framework's own deep stack would crowd out."""
    inside = takewhile(lambda frame: not is_ours(frame[1]), frames)
    callers = [frame for frame in inside if not frame[1].startswith(package)]
    return tuple(call(*frame) for frame in callers[:DEPTH])


def find(advance: Callable[[int], object], steps: int) -> list[Site]:
    """Only frameworks that the scenario has loaded are asked."""
    sites = []
    for name, (label, watch) in FRAMEWORKS.items():
        if module := sys.modules.get(name):
            with contextlib.suppress(*UNSTABLE), watch(module) as blocks:
                sites += growing(partial(_census, label, module, blocks), advance, steps)
    return sites


def _census(label: str, module: Any, blocks: Blocks) -> Census:
    census = Census()
    for size, frames in blocks():
        census.add(Key("pool", label, _stack(f"{module.__path__[0]}/", frames)), 1, size)
    return census


def _fullest(events: list[Event]) -> list[Block]:
    """The blocks that were alive when these events had added up to the most."""
    sizes: dict[int, int] = {}
    total = most = end = 0
    for number, (address, block) in enumerate(events, 1):
        total -= sizes.pop(address, 0)
        if block:
            sizes[address] = block[0]
            total += block[0]
        if total >= most:
            most, end = total, number
    return [block for block in dict(events[:end]).values() if block]


def _torch_events(torch: Any) -> list[Event]:
    traces = torch.cuda.memory._snapshot()["device_traces"] if torch.cuda.is_initialized() else ()
    return [
        (each["addr"], (each["size"], frames) if each["action"] == "alloc" else None)
        for trace in traces
        for each in trace
        if each["action"] in ("alloc", "free_requested")
        for frames in [((f["name"], f["filename"], f["line"]) for f in each.get("frames", ()))]
    ]


class AtPeak:
    """torch and CuPy tell of each block. JAX is asked whenever Python calls or returns."""

    def __init__(self) -> None:
        self._blocks: dict[str, Blocks] = {}
        self._jax, self._arrays, self._listed = Jax(), list[Block](), 0
        self._used = {False: 0, True: 0}  # at the last look from outside the file, and from in it

    def look(self, *, is_in_file: bool) -> None:
        """Call it as often as may be, and never while a framework is being imported."""
        with contextlib.suppress(*UNSTABLE):
            for name in (FRAMEWORKS.keys() & sys.modules.keys()) - self._blocks.keys():
                self._blocks[name] = list
                self._blocks[name] = self._record(name, sys.modules[name])
            if jax := self._jax.library():
                self._list_arrays(jax, is_in_file)

    def _list_arrays(self, jax: Any, is_in_file: bool) -> None:
        """At a rise, and again once back in the file, since the bytes come before their array."""
        before, used = self._used[is_in_file], self._jax.used(jax) or 0
        self._used[is_in_file] = self._used[False] = used
        if used > max(before, FULLER * self._listed):
            arrays = _buffers(jax)
            if (total := sum(size for size, _ in arrays)) > self._listed:
                self._arrays, self._listed = arrays, total

    def _record(self, name: str, module: Any) -> Blocks:
        if name == "torch":

            def record() -> None:
                with contextlib.suppress(Exception):  # else it would fail the program's own call
                    module.cuda.memory._record_memory_history("all", "alloc", "python")

            module.cuda._lazy_call(record)  # which waits until the program starts CUDA
            return lambda: _fullest(_torch_events(module))
        if name == "cupy":
            events: list[Event] = []
            _hook(module, lambda at, block: events.append((at, block))).__enter__()
            return lambda: _fullest(events)
        return lambda: self._arrays

    def sites(self) -> Iterator[Site]:
        for name, blocks in self._blocks.items():
            with contextlib.suppress(*UNSTABLE):
                yield from alive(_census(FRAMEWORKS[name][0], sys.modules[name], blocks))
