"""The probe: checks the cell, judges each scenario of a job, and streams the records."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

from leakmatrix.model.protocol import Built, Job
from leakmatrix.model.records import Outcome
from leakmatrix.model.sites import Inspection
from leakmatrix.probe.files import File, stem
from leakmatrix.probe.identity import device_names, identify, objection
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.device import Device
from leakmatrix.probe.meters.opencl import Layer
from leakmatrix.probe.process.outlet import send
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.trial import Trial


def probe(job: Job, lab: Lab) -> None:
    proofs = Proofs(lab)
    proofs.prove_all()
    card = lab.meters.reader(Device).card
    identity = identify(job, card, proofs.platforms)
    why, log = lab.meters.reader(Layer).failure or ("", "")
    if why and identity.mismatches:  # the cause, in place of the platform that is missing for it
        others = identify(replace(job, icd=None), card, []).mismatches
        identity = replace(identity, mismatches=(why, *others))
    send(identity=identity)
    send(proofs=tuple(proofs.by_meter.values()))

    job = replace(job, devices=(*job.devices, *device_names(identity, proofs.platforms)))
    trial = Trial(job, lab, proofs)
    for path in job.files:
        outcomes = File(job, trial, path).outcomes()
        if found := objection(job, identity, card):
            outcomes = iter([Outcome(stem(path), found[0], reason=found[1], log=log)])
        for outcome in outcomes:
            send(outcome=replace(outcome, file=path))
        send(finished=path)
    send(end=True)


@contextlib.contextmanager
def plain_path(folder: str) -> Iterator[str]:
    """LD_PRELOAD splits at spaces and colons, and has no quoting."""
    if not re.search(r"[\s:]", folder):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="leakmatrix-", dir="/tmp") as links:
        os.symlink(folder, f"{links}/toolkit")
        yield f"{links}/toolkit"


def main(toolkit: str) -> None:
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with plain_path(toolkit) as folder:
        fields = json.loads(sys.argv[1])
        fields["suites"] = {path: Built(**it) for path, it in fields.get("suites", {}).items()}
        asked, job = fields.pop("inspection", None), Job(**fields)
        if asked:
            from leakmatrix.probe.inspection import inspect

            inspect(job, Inspection(**asked), Lab(folder, job))
        else:
            probe(job, Lab(folder, job))
