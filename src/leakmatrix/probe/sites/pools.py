"""The blocks in use inside a framework's pool, by the line of Python that asked for each."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from leakmatrix.model.meters import MIB
from leakmatrix.model.sites import Site
from leakmatrix.probe.sites.census import Census, Key, growing
from leakmatrix.probe.sites.names import call, is_ours

DEPTH = 4  # frames outside the framework

Frame = tuple[str, str, int]  # function, file, line
Blocks = Callable[[], Iterable[tuple[int, Iterable[Frame]]]]  # bytes, and the innermost call first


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


@contextlib.contextmanager
def _cupy(cupy: Any) -> Iterator[Blocks]:
    live: dict[int, tuple[int, list[Frame]]] = {}

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "leakmatrix"

        def malloc_postprocess(self, pmem_id: int, mem_size: int, **_: object) -> None:
            stack = traceback.walk_stack(sys._getframe(1))
            live[pmem_id] = (
                mem_size,
                [(f.f_code.co_name, f.f_code.co_filename, n) for f, n in stack],
            )

        def free_postprocess(self, pmem_id: int, **_: object) -> None:
            live.pop(pmem_id, None)

    with Hook():
        yield lambda: list(live.values())


@contextlib.contextmanager
def _jax(jax: Any) -> Iterator[Blocks]:
    yield lambda: (
        (array.nbytes, ((f.function_name, f.file_name, f.line_num) for f in array.traceback.frames))
        for array in jax.live_arrays()
        if array.traceback
    )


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
            # These interfaces are not stable, and the other tools' sites must not be lost.
            with contextlib.suppress(AttributeError, TypeError, KeyError), watch(module) as blocks:
                sites += growing(partial(_census, label, module, blocks), advance, steps)
    return sites


def _census(label: str, module: Any, blocks: Blocks) -> Census:
    census = Census()
    for size, frames in blocks():
        census.add(Key("pool", label, _stack(f"{module.__path__[0]}/", frames)), 1, size)
    return census
