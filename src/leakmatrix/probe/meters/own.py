"""The meters, turned on the process that reads them."""

from __future__ import annotations

import ctypes
import os

from leakmatrix.model.meters import Reading
from leakmatrix.model.protocol import Job
from leakmatrix.probe.meters.base import Process, Setting, View
from leakmatrix.probe.meters.readers import all_readers, read_all
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.worker.inside import Inside


class OwnMeters:
    """It counts OpenCL objects only if it is made before the first OpenCL call."""

    def __init__(self, toolkit: str) -> None:
        setting = Setting(toolkit, Job())
        self._library, self._readers = ctypes.CDLL(setting.library), all_readers(setting)
        self._inside = Inside()
        layers = [setting.library, *os.environ.get("OPENCL_LAYERS", "").split(":")]
        os.environ["OPENCL_LAYERS"] = ":".join(filter(None, dict.fromkeys(layers)))

    def read(self) -> Reading:
        for reader in self._readers:
            reader.begin()  # so that none keeps a history
        told = self._inside.read()
        reading = read_all(self._readers, View([Process(os.getpid(), self._gauge)], told))
        if "device" in reading:  # `pool` has what is in use of this, and the rest is a cache
            reading["device"] = max(0, reading["device"] - self._inside.pools.reserved())
        return reading

    def workspaces(self) -> int:
        return self._inside.pools.workspaces()

    def _gauge(self, _: int) -> Gauge:
        reply = (ctypes.c_int64 * len(Gauge._fields))()
        self._library.leakmatrix_read(reply)
        return Gauge(*reply)
