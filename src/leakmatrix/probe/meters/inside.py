"""The meters that a scenario's own process reads and tells: pools, gauges and references."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from leakmatrix.model.meters import DEVICE_MEMORY, METERS, Meter, Reading
from leakmatrix.model.records import Finding
from leakmatrix.probe.meters.base import Coverage, Process, Reader, View
from leakmatrix.probe.process.subject import Failed

TOLD: tuple[Meter, ...] = ("pool", "handles", "references")
# A leak inside a pool shows on none of these until the pool has to grow.
BEHIND_A_POOL = {"cl-bytes"} | {
    meter for meter, row in METERS.items() if row.resource == DEVICE_MEMORY
}
# Libraries that keep a pool on the card, and have no adapter.
NO_ADAPTER = {
    "tensorflow": r"/libtensorflow_framework",
    "onnxruntime": r"/libonnxruntime_providers_(cuda|rocm)",
    "paddle": r"/libpaddle",
    "mxnet": r"/libmxnet",
    "mlx": r"/libmlx",
    "pycuda": r"/pycuda/_driver",
    "arrayfire": r"/libaf(cuda|opencl|oneapi)",
    "torch xpu": r"/libtorch_xpu",
}
# Libraries whose adapter reads only the process that runs the steps, and only from Python.
ADAPTED = {"torch": r"/libc10_(cuda|hip)", "cupy": r"/cupy/cuda/memory", "jax": r"/xla_\w+_plugin"}
CARD = re.compile(r"^/dev/(nvidia\d|nvidia-uvm|kfd|dri/|dxg)")


class Told(Reader):
    def begin(self) -> None:
        self._history: list[dict[Meter, dict[str, int]]] = []
        self._unread: dict[int, dict[str, str]] = {}

    def read(self, view: View) -> Reading:
        parts = {meter: _checked(meter, view.told.get(meter, {})) for meter in TOLD}
        self._history.append(parts)
        return {meter: sum(sizes.values()) for meter, sizes in parts.items()}

    def cover(self, view: View, coverage: Coverage) -> None:
        coverage.proven.update(meter for meter in TOLD if view.told.get(meter))
        coverage.absent.update(meter for meter in ("pool", "handles") if not view.told.get(meter))
        failed, gaps = view.told.get("unproven", {}), view.told.get("gaps", {})
        if failed:
            coverage.blind["pool"] = "; ".join(f"{name}: {why}" for name, why in failed.items())
        coverage.unseen.update({f"{name}'s pool": why for name, why in {**gaps, **failed}.items()})
        if failed or gaps:
            coverage.no_reach.add("pool")
        self._unread = {
            process.pid: _unread_pools(process, view.told, is_child=bool(index))
            for index, process in enumerate(view.processes)
        }

    def review(self, coverage: Coverage, clean: bool) -> None:
        # A worker that was forked after CUDA started has its parent's mappings, and no card.
        for index, (pid, pools) in enumerate(self._unread.items()):
            for name, why in pools.items() if coverage.on_card.get(pid, True) else ():
                coverage.unseen[f"{name}'s pool"] = why
                coverage.no_reach |= BEHIND_A_POOL
                if clean and coverage.on_card.get(pid, index == 0):
                    coverage.blind.setdefault("pool", f"{name}: {why}")

    def describe(self, finding: Finding) -> Finding:
        """Name the part that rose most in the later half of the run."""
        if finding.meter not in TOLD:
            return finding
        history = [parts[finding.meter] for parts in self._history]
        later = history[len(history) // 2 :] if finding.kind == "growth" else history
        rises = {
            name: (later[-1][name] if finding.kind == "growth" else max(values)) - min(values)
            for name in later[-1]
            for values in [[sizes.get(name, 0) for sizes in later]]
        }
        return replace(finding, pool=max(rises, key=rises.__getitem__, default=None) or None)


def _unread_pools(process: Process, told: Mapping[str, Any], is_child: bool) -> dict[str, str]:
    """The pools on a card that this process may use and has not told of, and why."""
    if not any(map(CARD.search, process.mapped_files)):
        return {}
    adapters_run = "python" in told and not is_child
    files, unread = "\n".join(process.mapped_files), {}
    for name, pattern in {**NO_ADAPTER, **({} if adapters_run else ADAPTED)}.items():
        gauge = f"{name} in a child" if is_child else name
        if gauge not in told.get("pool", {}) and re.search(pattern, files):
            unread[name] = f'no adapter reads it: declare a gauge named "{gauge}"'
    return unread


def _checked(meter: Meter, parts: object) -> dict[str, int]:
    if not (isinstance(parts, dict) and all(type(value) is int for value in parts.values())):
        raise Failed(f'the program sent "{meter}": {parts!r:.80}, not whole numbers by name')
    return parts
