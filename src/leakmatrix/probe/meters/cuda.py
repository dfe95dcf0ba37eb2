"""The CUDA objects and bytes that a scenario holds, as native/cuda.c counts them.

They make the `device` meter exact. Without them it still covers the card, so they are never blind.
"""

from __future__ import annotations

import ctypes
import os
import sys

from leakmatrix.hardware import cupti
from leakmatrix.hardware.nvidia import Nvidia
from leakmatrix.model.meters import GIB, HOST_MEMORY, MIB, Reading, row_of
from leakmatrix.model.records import Outcome, Proof
from leakmatrix.probe.meters.base import Coverage, Process, Prover, Reader, Setting, Step, View
from leakmatrix.probe.meters.device import Card

SIZE, COUNT = 4 * MIB, 4
KNOWN = {"cuda-bytes": SIZE, "cuda-objects": COUNT}
MOST_UNTOUCHED = 32 * GIB  # managed memory that is never written shows on no other meter
INJECTION = "CUDA_INJECTION64_PATH"

COUNTING = 1
WHY_NOT = {  # by the state that native/cuda.c reports
    0: f"a process did not load the counting library, which {INJECTION} names",
    2: "CUPTI cannot be loaded",
    3: "CUPTI does not work with this driver, or another tool has it",
    4: "the scenario's profiler has CUPTI, which serves one tool at a time",
}
LEFT_OUT = "this run was made without CUPTI, whose own leaks could have caused the growth"


def load() -> Step:
    from leakmatrix.hardware.cuda import Cuda

    cuda = Cuda()
    cuda.enter()

    def step() -> None:
        for _ in range(COUNT):
            cuda.make("cuMemAlloc_v2", ctypes.c_size_t(SIZE // COUNT))
            cuda.make("cuEventCreate", 0)

    return step


def _uses_cuda(process: Process) -> bool:
    names = {os.path.basename(file).partition(".")[0] for file in process.mapped_files}
    return "libcuda" in names and any(name.startswith(("nvidia", "dxg")) for name in names)


class Counts(Reader):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        job = setting.job
        wanted = job.uses_gpu is not False and job.vendor in (None, Nvidia.name)
        self._has_card = wanted and bool(Card.find(Nvidia.name))
        self._cupti = self._find_cupti() if self._has_card else None
        self._failure = None if self._cupti else "CUPTI is not installed"
        if INJECTION in os.environ:
            self._failure = f"another tool has set {INJECTION}"
        self._works = self._has_card and not self._failure
        self._is_on = self._has_counted = self._skips_next = False

    def _find_cupti(self) -> str | None:
        """The environment's own comes first: its libraries will get whichever is loaded."""
        variables = os.environ
        own = [*sys.path, sys.prefix, *variables.get("LD_LIBRARY_PATH", "").split(":")]
        toolkits = [variables.get("CUDA_HOME"), "/usr/local/cuda"]
        return cupti.find([*own, self.setting.job.cupti, *toolkits])

    def variables(self) -> dict[str, str]:
        if self._skips_next or not (self._works and self._cupti):
            return {}
        return {INJECTION: self.setting.library, "LEAKMATRIX_CUPTI": self._cupti}

    def begin(self) -> None:
        self._is_on = self._works and not self._skips_next
        self._has_counted = self._skips_next = False

    def prove(self, prover: Prover) -> list[Proof]:
        if not self._has_card:
            return []
        if self._failure:
            return [Proof(meter, False, self._failure) for meter in KNOWN]
        proofs = prover.prove(KNOWN, load)
        if not all(proof.ok for proof in proofs):
            self._works, self._failure = False, "the counts through CUPTI failed their self-test"
        return proofs

    def read(self, view: View) -> Reading:
        if not self._is_on:
            return {}
        gauges = view.gauges()
        return {
            "cuda-bytes": sum(gauge.cuda_bytes for gauge in gauges),
            "cuda-objects": sum(gauge.cuda_objects for gauge in gauges),
        }

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        return grown["cuda-bytes"] - grown["device"] > MOST_UNTOUCHED

    def cover(self, view: View, coverage: Coverage) -> None:
        users = list(filter(_uses_cuda, view.processes))
        if not users:
            coverage.absent.update(KNOWN)
        if not (users and self._has_card):
            return
        states = {process.gauge.cuda_state if process.gauge else 0 for process in users}
        self._has_counted = COUNTING in states
        if missed := states - {COUNTING}:
            coverage.no_reach.update(KNOWN)
            why = WHY_NOT[max(missed)] if self._is_on else self._failure or LEFT_OUT
            coverage.unseen["CUDA objects"] = why

    def doubt(self, leak: Outcome) -> bool:
        """CUPTI leaks host memory itself.

        It loses about 14 MB for each context and 65 B for each graph. Once a graph has run, it also
        loses 32 B for each kernel launch.
        """
        on_host = all(row_of(finding.meter).resource == HOST_MEMORY for finding in leak.findings)
        self._skips_next = self._has_counted and on_host
        return self._skips_next

    def review(self, coverage: Coverage, clean: bool) -> None:
        if not (self._is_on and self._works):
            coverage.ignored.update(KNOWN)
