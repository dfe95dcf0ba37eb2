"""Each meter proves itself, by moving when a known amount is allocated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from leakmatrix.model.meters import METERS, Meter, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.base import Step, proofs_of
from leakmatrix.probe.meters.opencl import Layer, Platforms
from leakmatrix.probe.process.subject import Failed, python_command
from leakmatrix.probe.worker import loads


class Proofs:
    """The proofs made so far in this cell."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.by_meter: dict[Meter, Proof] = {}
        self.told: Mapping[str, Any] = {}
        self.log = ""

    @property
    def failed(self) -> dict[Meter, str]:
        return {meter: proof.detail for meter, proof in self.by_meter.items() if not proof.ok}

    def prove_all(self) -> None:
        for reader in self._lab.meters.readers:
            self.note(reader.prove(self))

    def note(self, proofs: Iterable[Proof]) -> None:
        found = {**self.by_meter, **{proof.meter: proof for proof in proofs}}
        self.by_meter = {meter: found[meter] for meter in METERS if meter in found}

    def prove(self, known: Reading, load: Callable[..., Step], *arguments: str) -> list[Proof]:
        return self._run(load, *arguments)(known)

    def prove_on_host(self, known: Reading) -> list[Proof]:
        return self._on_host(known)

    @cached_property
    def _on_host(self) -> Callable[[Reading], list[Proof]]:
        return self._run(loads.host)

    def _run(self, load: Callable[..., Step], *arguments: str) -> Callable[[Reading], list[Proof]]:
        """Run a load. Returns what makes the proofs from its known amounts."""
        command = python_command("worker.loads", load.__module__, load.__name__, *arguments)
        with self._lab.launch(command) as subject:
            self.told, self.log = subject.told, ""
            try:
                subject.order(1)  # the first of anything costs extra
                before = self._lab.meters.read()
                subject.order(1)
                return partial(proofs_of, before=before, after=self._lab.meters.read())
            except Failed as failure:
                self.log, why = subject.log, f"its self-test failed: {failure}"
                return lambda known: [Proof(meter, False, why) for meter in known]

    @property
    def platforms(self) -> Platforms:
        return self._lab.meters.reader(Layer).platforms
