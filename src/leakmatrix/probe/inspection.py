"""Finds the places that make a known leak, from outside its process and then from inside."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import metadata
from itertools import chain

from leakmatrix.model.meters import Reading, row_of
from leakmatrix.model.protocol import Job
from leakmatrix.model.sites import Inspection, Site
from leakmatrix.probe.files import worker_for
from leakmatrix.probe.identity import identify
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.device import Device
from leakmatrix.probe.meters.opencl import Layer
from leakmatrix.probe.meters.readers import Meters
from leakmatrix.probe.process.outlet import keep_alive, send
from leakmatrix.probe.process.subject import Failed, Skipped, Subject, python_command
from leakmatrix.probe.process.tree import mappings, read_proc
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.sites.census import Census, Key, growing
from leakmatrix.probe.sites.inspected import Mode

PAUSE, LONGEST_WAIT = 0.3, 20  # seconds, for work that frees memory in the background
GIVEN_BACK = 0.25  # of the growth that the verdict's rate predicts; less is a step's own memory
STILL_LOST = 0.1  # of that growth, from one full release to the next
CALLS = ("opencl", "cuda")  # the kinds of site that tracing gives a line of Python
TRACED_CALLS = 2  # of the rarest, in each window


class Watched:
    """The scenario's process, under inspection."""

    def __init__(self, subject: Subject, switch: int, meters: Meters, asked: Inspection) -> None:
        self._subject, self._switch, self._meters, self._asked = subject, switch, meters, asked

    def order(self, mode: Mode, steps: int = 1) -> None:
        os.pwrite(self._switch, bytes([mode]), 0)
        self._subject.order(steps, *[0] * self._asked.collect)

    def outside(self) -> list[Site]:
        """Tracing makes a step tens of times slower, so it runs only until each call shows."""

        def watch(mode: Mode, steps: int) -> list[Site]:
            return growing(partial(_census, self._meters), partial(self.order, mode), steps)

        sites = watch(Mode.RUN, self._asked.window)
        if not (calls := [site for site in sites if site.kind in CALLS and site.count]):
            return sites
        steps = min(self._asked.window, math.ceil(TRACED_CALLS / min(s.count for s in calls)))
        traced = [site for site in watch(Mode.TRACE, steps) if site.kind in CALLS]
        return [*(traced or calls), *(site for site in sites if site.kind not in CALLS)]

    def deferral(self) -> str | None:
        """What gives back all that the warm-up has lost, if anything does."""
        asked = self._asked
        first, expected = asked.meters[0], asked.rate * asked.warm_up
        freed, before = self._release()
        remedy = max(freed, key=freed.__getitem__)
        if sum(freed.values()) < max(GIVEN_BACK * expected, 2 * asked.rate):
            return None
        self.order(Mode.RUN, asked.warm_up)
        _, after = self._release()
        rises = {meter: after[meter] - before[meter] for meter in asked.meters if meter in after}
        others = [
            m
            for m in rises
            if row_of(m).resource != row_of(first).resource and not row_of(m).coarse
        ]
        if rises[first] <= STILL_LOST * expected and not any(
            rises[meter] > max(row_of(meter).floor.total, asked.warm_up / 2) for meter in others
        ):
            return remedy
        send(note=f"Part of the growth is given back by {remedy}. The rest is lost.")
        return None

    def _release(self) -> tuple[dict[str, int], Reading]:
        """How much each way of releasing freed on the leak's meter, and the reading after all."""
        ways = {"letting the queued work finish": self._wait}
        if self._subject.thaws and "garbage" not in self._subject.told:  # it never collected
            ways = {"the collector, which the scenario has switched off": self._collect, **ways}
        freed = {}
        for way, release in ways.items():
            before = self._level()
            release()
            freed[way] = before - self._level()
        return freed, self._meters.read()

    def _collect(self) -> None:
        self.order(Mode.COLLECT)

    def _wait(self) -> None:
        if self._subject.thaws:  # a program would take it for a step
            self.order(Mode.FINISH)
        deadline, level = time.monotonic() + LONGEST_WAIT, self._level()
        while time.monotonic() < deadline:
            time.sleep(PAUSE)
            keep_alive()
            self._subject.order(0)
            level, before = self._level(), level
            if level > before - self._asked.rate / 2:
                return

    def _level(self) -> int:
        return self._meters.read().get(self._asked.meters[0], 0)


def inspect(job: Job, asked: Inspection, lab: Lab) -> None:
    assert job.scenario
    name, proofs, layer = job.scenario, Proofs(lab), lab.meters.reader(Layer)
    card = lab.meters.reader(Device).card
    if job.tests:  # whose names are spelled without the devices'
        layer.prove(proofs)
        named = [(platform.partition(", ")[0], *devices) for platform, devices in layer.platforms]
        gpu = identify(job, card, layer.platforms).gpu
        job = replace(job, devices=tuple(filter(None, [*chain(*named), gpu])))
    worker, arguments = worker_for(job, job.files[0], name)
    with tempfile.NamedTemporaryFile(prefix="leakmatrix-") as switch:
        os.write(switch.fileno(), bytes([Mode.RUN]))
        order = json.dumps([worker, switch.name, vars(asked)])
        command = python_command("sites.inspected", order, *arguments)
        with lab.launch(command, job.memory) as subject:
            subject.timeout = job.timeout
            try:
                _watch(Watched(subject, switch.fileno(), lab.meters, asked), subject, asked)
                lab.meters.coverage()  # which finds the OpenCL loaders in use
            except (Failed, Skipped) as failure:
                send(note=f"The inspection stopped early: {failure}.")
            send(sites=tuple(Site(**site) for site in subject.told.get("sites", ())))
            send(note=subject.told.get("note"))
    if layer.loaders and not job.icd:  # then nothing has asked for the platform's name yet
        layer.prove_with(proofs, layer.loaders[0])
        send(identity=identify(job, card, layer.platforms))
    for note in _commits():
        send(note=note)
    send(end=True)


def _watch(watched: Watched, subject: Subject, asked: Inspection) -> None:
    watched.order(Mode.RUN)  # a first collection makes the later ones quick
    watched.order(Mode.RUN, asked.warm_up)
    send(in_program=not subject.thaws)
    if asked.collect and (remedy := watched.deferral()):
        send(deferred=remedy)
        return
    send(sites=tuple(watched.outside()))
    if subject.thaws:
        watched.order(Mode.LOOK)


def _commits() -> Iterator[str]:
    """Of packages that pip or uv installed from a repository."""
    for package in metadata.distributions():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            commit = json.loads(package.read_text("direct_url.json") or "")["vcs_info"]["commit_id"]
            yield f"{package.metadata['Name']} was built from commit {commit}."


def _census(meters: Meters) -> Census:
    census = Census()
    for pid in meters.tree.pids():
        for call, site, objects, size in meters.gauges.origins(pid):
            stack = tuple(filter(None, site.split("\n")))
            call = f"cl{call}" if call[:1].isupper() else call or "other calls"
            census.add(
                Key("cuda" if call.startswith("cu") else "opencl", call, stack), objects, size
            )
        for line in mappings(pid):
            span, _, _, _, _, *name = line.split(maxsplit=5)
            if name and name[0].startswith("/"):
                start, end = (int(address, 16) for address in span.split("-"))
                census.add(Key("mapping", _kind_of(name[0].strip())), 1, end - start)
        with contextlib.suppress(OSError):  # it has ended
            for task in os.listdir(f"/proc/{pid}/task"):
                comm = read_proc(pid, f"task/{task}/comm").decode(errors="replace")
                census.add(Key("thread", _kind_of(comm.strip())))
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    census.add(Key("fd", _kind_of(os.readlink(f"/proc/{pid}/fd/{descriptor}"))))
    return census


def _kind_of(name: str) -> str:
    """A name without what sets one of a kind apart from the next, or tells of this machine."""
    if name.startswith("/") and not name.startswith(("/dev/", "/proc/", "/sys/")):
        name = re.sub(r"^tmp\w{8}", "tmp*", os.path.basename(name))
    return re.sub(r"\d+", "N", name)
