"""The process that an inspection watches: a scenario or test with Python's and memray's tools.

It speaks the ordinary step protocol. One byte in a shared file tells it what a step means.
"""

from __future__ import annotations

import enum
import gc
import importlib
import json
import mmap
import sys
import threading
import traceback
from collections.abc import Callable

from leakmatrix.model.meters import HOST_MEMORY, row_of
from leakmatrix.model.sites import Inspection, Site
from leakmatrix.probe.sites import holders, lines, pools, queues, stacks, tracing
from leakmatrix.probe.sites.census import Census, Key, growing
from leakmatrix.probe.sites.names import call
from leakmatrix.probe.worker import loop
from leakmatrix.probe.worker.scenarios import drains

ENOUGH = 0.8  # of a leak of host memory; if Python holds so much of it, memray is left out
NO_MEMRAY = "memray cannot be imported, so the native stacks have no lines of Python."

Step = Callable[[], object]


class Mode(enum.IntEnum):
    RUN = 0
    TRACE = 1  # and keep the native counters told of the line that Python has reached
    COLLECT = 2  # no step, but a collection, even where the scenario has switched them off
    FINISH = 3  # no step, but wait for the queues
    LOOK = 4  # run every tool that works from inside


def _traced(step: Step) -> Step:
    def traced() -> None:
        sys.settrace(tracing.trace)
        step()
        sys.settrace(None)

    return traced


def _collect() -> None:
    gc.unfreeze()
    gc.collect()


def _threads() -> Census:
    """By the function that each runs, since a thread's name may be data."""
    census = Census()
    for top in sys._current_frames().values():
        codes = [frame.f_code for frame, _ in traceback.walk_stack(top)]
        theirs = [code for code in codes if code.co_filename != threading.__file__]
        code = (theirs or codes)[-1]
        census.add(Key("thread", call(code.co_name, code.co_filename, code.co_firstlineno)))
    return census


def _python_explains(found: list[Site], asked: Inspection) -> bool:
    """Objects with no holder were lost by native code, which only memray can name."""
    held = [site for site in found if site.kind == "holder" and site.size]
    row = row_of(asked.meters[0])
    if row.resource != HOST_MEMORY:  # the host's memory only goes with the leak
        return sum(site.count for site in held) >= holders.EACH_STEP
    in_python = sum(s.size if row.unit == "bytes" else s.count for s in found if s.kind == "line")
    return bool(held) and in_python >= ENOUGH * asked.rate


def _look(step: Step, asked: Inspection) -> None:
    """Each tool's findings are told at once, in case the next one kills the process."""
    found: list[Site] = []

    def advance(steps: int) -> None:
        for _ in range(steps):
            step()
        for drain in drains:
            drain()
        if asked.collect:
            gc.collect()

    def tell(sites: list[Site]) -> None:
        found.extend(sites)
        loop.tell(sites=[vars(site) for site in found])

    def native() -> bool:
        sys.path += filter(None, [asked.memray])
        try:
            tell(stacks.find(advance, asked.window))
        except ImportError:
            loop.tell(note=NO_MEMRAY)
        return any(site.kind == "native" for site in found)

    if "threads" in asked.meters:
        tell(growing(_threads, advance, asked.window))
    tell(pools.find(advance, asked.window))
    tell(lines.find(advance, asked.window))
    # The walks cost more than all the rest, and find no holder where Python allocates nothing.
    is_native = "references" not in asked.meters and not any(s.kind == "line" for s in found)
    if is_native and native():
        return
    gc.unfreeze()  # frozen objects are in no list
    tell(holders.find(step, advance, asked.window, garbage=not asked.collect))
    gc.freeze()
    if not (is_native or _python_explains(found, asked)):
        native()


def main() -> None:
    worker, switch, fields = json.loads(sys.argv.pop(1))
    asked = Inspection(**fields)
    with open(switch, "rb") as file:
        mode = mmap.mmap(file.fileno(), 1, prot=mmap.PROT_READ)
    stacks.relay_ctypes()

    def serve(step: Step) -> None:
        meanings: dict[int, Step] = {
            Mode.RUN: step,
            Mode.TRACE: _traced(step),
            Mode.COLLECT: _collect,
            Mode.FINISH: queues.finish,
            Mode.LOOK: lambda: _look(step, asked),
        }

        def advance() -> None:
            meanings[mode[0]]()

        if not asked.collect:
            gc.disable()
        loop.serve(advance)

    importlib.import_module(f"leakmatrix.probe.{worker}").main(serve)
