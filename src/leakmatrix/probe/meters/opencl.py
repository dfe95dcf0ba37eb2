"""The OpenCL objects that a scenario holds, as native/layer.c counts them."""

from __future__ import annotations

import re

from leakmatrix.model.meters import GIB, MIB, Meter, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Process, Prover, Reader, Setting, Step, View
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


def _runs_icd(process: Process) -> bool:
    return any(map(ICD.search, process.libraries))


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
        gauges = view.gauges()
        return {
            "cl-objects": sum(gauge.cl_objects for gauge in gauges),
            "cl-bytes": sum(gauge.cl_bytes for gauge in gauges),
        }

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        return grown["cl-bytes"] > MOST_UNTOUCHED

    def blind_in(self, process: Process, view: View) -> dict[Meter, str]:
        if (process.gauge and process.gauge.layer_attached) or not _runs_icd(process):
            return {}
        return dict.fromkeys(KNOWN, "the scenario's OpenCL loader did not take the counting layer")

    def cover(self, view: View, coverage: Coverage) -> None:
        users = filter(_runs_icd, view.processes)
        self.loaders = [file for p in users for file in sorted(p.libraries) if LOADER.search(file)]
        if self.read(view)["cl-objects"]:
            coverage.proven.update(KNOWN)
        elif not any(LOADER.search(file) or ICD.search(file) for file in view.mapped_files()):
            coverage.absent.update(KNOWN)

    def prove_late(self, prover: Prover) -> list[Proof]:
        needed = self.loaders and not self._proofs
        return self.prove_with(prover, self.loaders[0]) if needed else []
