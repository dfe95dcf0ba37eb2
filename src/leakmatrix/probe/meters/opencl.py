"""The OpenCL objects that a scenario holds, as native/layer.c counts them."""

from __future__ import annotations

import re

from leakmatrix.model.meters import GIB, MIB, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Prover, Reader, Setting, Step, View
from leakmatrix.probe.worker import loop

SIZE, COUNT = 4 * MIB, 4
KNOWN = {"cl-objects": COUNT, "cl-bytes": SIZE}
MOST_UNTOUCHED = 64 * GIB  # a buffer that is never written takes no memory

LOADER = re.compile(r"/.*/libOpenCL[^/]*$")
ICD = re.compile(r"/lib(pocl|nvidia-opencl|amdocl|igdrcl|intelocl|RusticlOpenCL|MesaOpenCL)[^/]*$")

Platforms = list[tuple[str, list[str]]]


def load(loader: str | None = None) -> Step:
    from leakmatrix.probe.worker.opencl import OpenCL

    api = OpenCL(loader)
    loop.tell(platforms=api.platforms())
    context = api.context()

    def step() -> None:
        for _ in range(COUNT):
            api.buffer(context, SIZE // COUNT)

    return step


class Layer(Reader):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.platforms: Platforms = []
        self.loaders: list[str] = []  # that the last scenario used
        self.failure: tuple[str, str] | None = None  # why no platform could be listed, and the log
        self._proofs: list[Proof] = []

    def prove(self, prover: Prover) -> list[Proof]:
        return self.prove_with(prover) if self.setting.job.icd else []

    def prove_with(self, prover: Prover, *loader: str) -> list[Proof]:
        self._proofs = prover.prove(KNOWN, load, *loader)
        self.platforms = prover.told.get("platforms", [])
        if "platforms" not in prover.told:
            why = self._proofs[0].detail.partition(": ")[2]
            self.failure = f"OpenCL could not be loaded: {why}", prover.log
        return self._proofs

    def read(self, view: View) -> Reading:
        gauges = [process.gauge for process in view.processes if process.gauge]
        return {
            "cl-objects": sum(gauge.cl_objects for gauge in gauges),
            "cl-bytes": sum(gauge.cl_bytes for gauge in gauges),
        }

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        return grown["cl-bytes"] > MOST_UNTOUCHED

    def cover(self, view: View, coverage: Coverage) -> None:
        self.loaders = []
        files = {file for process in view.processes for file in process.mapped_files}
        if self.read(view)["cl-objects"]:
            coverage.proven.update(KNOWN)
        elif not any(LOADER.search(file) or ICD.search(file) for file in files):
            coverage.absent.update(KNOWN)
        for process in view.processes:
            if any(map(ICD.search, process.mapped_files)):
                self.loaders += sorted(filter(LOADER.search, process.mapped_files))
                if not (process.gauge and process.gauge.layer_attached):
                    why = "the scenario's OpenCL loader did not take the counting layer"
                    coverage.blind.update(dict.fromkeys(KNOWN, why))

    def prove_late(self, prover: Prover) -> list[Proof]:
        needed = self.loaders and not self._proofs
        return self.prove_with(prover, self.loaders[0]) if needed else []
