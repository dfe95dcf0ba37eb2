"""The memory of the cell's card, whoever made it."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator

from leakmatrix.hardware import VENDORS, drm
from leakmatrix.hardware.vendor import GIVEN, UNVERSIONED, Gpu, Refused, Survey, Unreadable, Vendor
from leakmatrix.model.meters import MIB, Reading
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Process, Prover, Reader, Setting, Step, View
from leakmatrix.probe.worker import loop

SIZE = 64 * MIB
# Whoever works on a card maps one of these, or holds memory through it.
NODE = re.compile(r".*/dev/(nvidia\d+|dxg|kfd|dri/\w+|accel/\w+)")


class Card:
    """The cards of one vendor that a process may use. A runner gives each cell one."""

    def __init__(self, vendor: Vendor, survey: Survey) -> None:
        self.vendor = vendor
        given = [gpu for gpu in survey.cards if gpu.uuid == os.environ.get(GIVEN)]
        self.gpus = given or list(survey.cards)
        self.others = [gpu for gpu in (*survey.cards, *survey.hidden) if gpu not in self.gpus]
        self.name, self.driver = self.gpus[0].name, self.gpus[0].driver
        self.per_process = True  # in a container, some drivers list the host's PIDs or report 0
        self.user_driver: str | None = None  # as the proof's process mapped it
        self.refusal: str | None = None  # by that driver, to work here
        self.failure: str | None = None  # of a reading
        self.is_proven = False
        self._last = 0

    @classmethod
    def find(cls, vendor: str | None = None) -> Card | None:
        for each in [VENDORS[vendor]] if vendor else VENDORS.values():
            if (survey := each.survey()).cards:
                return cls(each, survey)
        return None

    def used(self, pids: Collection[int]) -> int:
        """Bytes. Where the driver fails, the last reading stands and `failure` says why."""
        try:
            self._last = sum(
                self.vendor.used(gpu, pids) if self.per_process else self.vendor.memory(gpu).used
                for gpu in self.gpus
            )
        except Unreadable as error:
            self.failure = str(error)
        return self._last

    def free(self) -> int | None:
        """None on a card with no memory of its own."""
        with contextlib.suppress(Unreadable):
            return min(self.vendor.memory(gpu).free for gpu in self.gpus)
        return None

    def has_other_users(self) -> bool:
        """Asked while no scenario runs: is a process listed, or does the reading move?"""
        readings = set()
        for _ in range(10):
            time.sleep(0.05)
            readings.add(self.used(()))
        return len(readings) > 1 or any(map(self.vendor.has_users, self.gpus))

    def nodes(self, gpus: Collection[Gpu]) -> set[str]:
        return {str(node) for gpu in gpus for node in self.vendor.nodes(gpu)}

    def others_in_use(self, pids: Collection[int]) -> Iterator[str]:
        for gpu in self.others:
            with contextlib.suppress(Unreadable):
                if self.vendor.used(gpu, pids):
                    yield f"{gpu.name} ({gpu.uuid})"


def load(name: str) -> Step:
    vendor = VENDORS[name]
    try:
        allocate = vendor.allocator()
    except Refused as refusal:
        loop.tell(refusal=str(refusal))
        raise
    finally:
        files = Process(os.getpid()).mapped_files
        loop.tell(user_driver=" and ".join(sorted(vendor.user_driver(files) - {UNVERSIONED})))
    if not allocate:
        from leakmatrix.probe.worker.opencl import OpenCL

        allocate = OpenCL().allocator()
    return lambda: allocate(SIZE)


def _nodes_in_use(view: View) -> tuple[set[str], set[str]]:
    """The cards' nodes that the scenario works through, and those that it only has open."""
    working: set[str] = set()
    opened: set[str] = set()
    for process in view.processes:
        working.update(filter(NODE.fullmatch, process.mapped_files))
        for descriptor, target in drm.descriptors(process.pid):
            if NODE.fullmatch(target):
                holds = drm.held(drm.info(process.pid, descriptor))
                (working if holds else opened).add(target)
    return working, opened - working


def _why_no_card(job: Job) -> str:
    vendors = [VENDORS[job.vendor]] if job.vendor else VENDORS.values()
    faults = [fault.found for vendor in vendors for fault in vendor.survey().faults]
    return "; ".join(faults) or "no GPU was found"


class Device(Reader):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._job = setting.job
        self.card = None if self._job.uses_gpu is False else Card.find(self._job.vendor)
        self._was_used = False

    def prove(self, prover: Prover) -> list[Proof]:
        if not (card := self.card):
            return [Proof("device", False, _why_no_card(self._job))] if self._job.uses_gpu else []
        proof = self._prove(prover, card, "per process")
        card.user_driver = prover.told.get("user_driver") or None
        card.refusal = prover.told.get("refusal")
        if not (proof.ok or card.refusal) and card.free() is not None:
            card.per_process = False
            proof = self._prove(prover, card, "device-wide")
        card.is_proven = proof.ok
        return [proof]

    def _prove(self, prover: Prover, card: Card, scope: str) -> Proof:
        (proof,) = prover.prove({"device": SIZE}, load, card.vendor.name)
        return Proof("device", proof.ok, f"{card.failure or proof.detail} ({scope})")

    def begin(self) -> None:
        self._was_used = False
        if self.card:
            self.card.failure = None

    def read(self, view: View) -> Reading:
        pids = [process.pid for process in view.processes]
        return {"device": self.card.used(pids)} if self.card else {}

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        if not (self.card and grown.get("device", 0) > 0):
            return False
        free, ahead = self.card.free(), soon["device"] - self.read(view)["device"]
        return free is not None and free < max(1.5 * ahead, grown["device"] / 4)

    def cover(self, view: View, coverage: Coverage) -> None:
        working, opened = _nodes_in_use(view)
        self._was_used = bool(working or opened)
        if not self._was_used:
            coverage.absent.add("device")
        if card := self.card:
            coverage.wrong = coverage.wrong or self._wrong_driver(card, view)
            if card.per_process and card.is_proven:
                coverage.on_card = {p.pid: bool(card.used([p.pid])) for p in view.processes}
            # Where the driver says who uses which card, a mere mapping of another one is no work.
            known = card.nodes([*card.gpus, *(card.others if card.per_process else ())])
            working = working - known | {*card.others_in_use([p.pid for p in view.processes])}
            opened -= card.nodes([*card.gpus, *card.others])
        for node in sorted(opened):
            coverage.unseen[node] = "the scenario has it open, and no meter watches it"
        for node in sorted(working):
            coverage.unseen[node] = "the scenario works on it, and no meter watches it"
        if working:
            why = "" if card or self._job.uses_gpu is False else f": {_why_no_card(self._job)}"
            names = ", ".join(sorted(working))
            coverage.blind["device"] = f"the scenario works on {names}, which is not watched{why}"
        elif card and card.failure:
            coverage.blind["device"] = card.failure

    def _wrong_driver(self, card: Card, view: View) -> str:
        """A library may find a driver of its own, by another way than the loader's path."""
        others = card.vendor.user_driver(view.mapped_files()) - {card.user_driver}
        if not (others and card.user_driver and self._job.uses_gpu):
            return ""
        return f"the scenario mapped the user-mode driver {min(others)}, not {card.user_driver}"

    def review(self, coverage: Coverage, clean: bool) -> None:
        if clean and not (self._was_used or self._job.uses_gpu):
            coverage.ignored.add("device")  # a card that it never touched need not be readable
        elif self.card and not self.card.per_process and self.card.has_other_users():
            coverage.blind.setdefault("device", "it reads the whole card, which has other users")
