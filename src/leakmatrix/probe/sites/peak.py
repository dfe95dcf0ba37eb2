"""The process that `explain` starts to list what is alive at a peak, by the line that made it.

It is recorded from before its imports. It answers one order, once all its steps have run.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import takewhile
from types import FrameType
from typing import Any

from leakmatrix.model.sites import Inspection, Site
from leakmatrix.probe.process import gauges
from leakmatrix.probe.sites import pools, stacks, tracing
from leakmatrix.probe.sites.census import Census, Key, alive
from leakmatrix.probe.sites.names import call, is_ours
from leakmatrix.probe.sites.outside import key_of
from leakmatrix.probe.worker import loop

CAPTURE = "leakmatrix-peak.capture"
LEDGERS = ("cl-bytes", "cuda-bytes")  # in the order of native/ledger.c's copies


class Recording:
    def __init__(self, asked: Inspection, path: str) -> None:
        self._asked, self._path = asked, path
        self._pools = pools.AtPeak() if "pool" in asked.meters else None
        # Behind a framework's pool, CUDA's own calls show only the pool's chunks.
        self._ledgers = [m for m in LEDGERS[: 1 if self._pools else 2] if m in asked.meters]
        self._capture, self._tracker = os.path.abspath(CAPTURE), ExitStack()
        sys.path += filter(None, [asked.memray])
        try:
            self._memray: Any = importlib.import_module("memray")
        except ImportError:
            self._memray = None
            loop.tell(note="The heap is not listed, since memray cannot be imported.")
        else:
            stacks.relay_ctypes()
            compact = self._memray.FileFormat.AGGREGATED_ALLOCATIONS
            self._tracker.enter_context(self._memray.Tracker(self._capture, file_format=compact))
        if self._pools or self._ledgers:
            sys.settrace(self._enter)

    def _enter(self, frame: FrameType, event: str, value: object) -> Any:
        """Trace the file and what it calls, but for imports, which would take minutes."""
        file, caller = frame.f_code.co_filename, frame.f_back
        if file != self._path:
            if not (caller and caller.f_trace) or file.startswith("<frozen "):
                return None
            if not self._ledgers:
                frame.f_trace_lines = False
        return self._trace(frame, event, value)

    def _trace(self, frame: FrameType, event: str, value: object) -> Any:
        if self._pools:
            self._pools.look(is_in_file=frame.f_code.co_filename == self._path)
        if self._ledgers:
            tracing.trace(frame, event, value)
        return self._trace

    def serve(self, step: Callable[[], object]) -> None:
        step()
        gc.collect()
        gc.freeze()
        self._ballast = _ballast(self._asked.lift)
        until = time.monotonic() + self._asked.seconds
        for _ in range(self._asked.window):
            step()
            gc.collect()
            if time.monotonic() > until:
                break
        self.finish()

    def run_script(self) -> None:
        """It may never end, and may swallow an exception, so the answer is given from a signal."""
        os.read(loop.CHANNEL, 2)  # its folder is ready by then
        signal.signal(signal.SIGUSR2, lambda *_: self.finish())
        timer = threading.Timer(self._asked.seconds, os.kill, (os.getpid(), signal.SIGUSR2))
        timer.start()
        sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(self._path)
        with suppress(SystemExit):
            runpy.run_path(self._path, run_name="__main__")
        timer.cancel()
        self.finish()

    def finish(self) -> None:
        sys.settrace(None)
        self._tracker.close()
        sites = [*(self._pools.sites() if self._pools else ()), *self._on_devices(), *self._heap()]
        loop.tell(sites=[vars(site) for site in sites])
        os.write(loop.CHANNEL, b"0\n")
        signal.pause()  # an exit could overtake the answer

    def _on_devices(self) -> Iterator[Site]:
        copies = (ctypes.c_char * gauges.ORIGINS_BYTES * 2).in_dll(
            ctypes.CDLL(None), "leakmatrix_at_peak"
        )
        for meter in self._ledgers:
            census = Census()
            for made_by, site, objects, size in gauges.origins_in(copies[LEDGERS.index(meter)].raw):
                if made_by.startswith("cu") == (meter == "cuda-bytes"):
                    census.add(key_of(made_by, site), objects, size)
            yield from alive(census)

    def _heap(self) -> list[Site]:
        census = Census()
        if self._memray:
            with self._memray.FileReader(self._capture) as reader:
                for record in reader.get_high_watermark_allocation_records(merge_threads=True):
                    is_mapping = record.allocator == self._memray.AllocatorType.MMAP
                    if not is_mapping and (key := _line_of(record.stack_trace())):
                        census.add(key, record.n_allocations, record.size)
        return alive(census)


def _ballast(size: int) -> bytes:
    """Untouched bytes that lift the steps' peak over the start's, since memray keeps only one."""
    return bytes(size)


def _line_of(stack: list[stacks.Frame]) -> Key | None:
    """None for our own memory. An import's own counts for the line that imports."""
    if not stack:
        return Key("line", "threads that run no Python")
    theirs = takewhile(lambda frame: not is_ours(frame[1]), stack)
    frames = [frame for frame in theirs if not frame[1].startswith("<frozen ")][: tracing.DEPTH]
    lines = [call(*frame) for frame in frames if frame[1] != runpy.__file__]
    return Key("line", lines[0], tuple(lines[1:])) if lines else None


def main() -> None:
    worker, path, fields = json.loads(sys.argv.pop(1))
    start = worker and importlib.import_module(f"leakmatrix.probe.{worker}").main
    recording = Recording(Inspection(**fields), path)
    if start:
        start(recording.serve)
    else:
        loop.conclude(recording.run_script)
