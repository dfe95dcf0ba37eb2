"""Finds the places that make a known leak, from outside its process and then from inside."""

from __future__ import annotations

import json
import math
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import metadata

from leakmatrix.model.meters import Reading, row_of
from leakmatrix.model.protocol import Job
from leakmatrix.model.sites import Distribution, Inspection, Site, kind_of_failure
from leakmatrix.probe.identity import device_names, identify
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.device import Device
from leakmatrix.probe.meters.opencl import Layer
from leakmatrix.probe.meters.readers import Meters
from leakmatrix.probe.process.outlet import keep_alive, send
from leakmatrix.probe.process.subject import Failed, Skipped, Subject, python_command
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.sites.census import growing
from leakmatrix.probe.sites.inspected import NO_MEMRAY, Mode
from leakmatrix.probe.sites.native import sites_of
from leakmatrix.probe.sites.outside import take_census
from leakmatrix.probe.suites.base import PythonSuite
from leakmatrix.probe.suites.kinds import open_suite
from leakmatrix.probe.suites.native import NativeSuite
from leakmatrix.probe.suites.script import Script

PAUSE, LONGEST_WAIT = 0.3, 20  # seconds, for work that frees memory in the background
GIVEN_BACK = 0.25  # of the growth that the verdict's rate predicts; less is a step's own memory
STILL_LOST = 0.1  # of that growth, from one full release to the next
CALLS = ("opencl", "cuda")  # the kinds of site that tracing gives a line of Python
TRACED_CALLS = 2  # of the rarest, in each window


class Inspected:
    """The scenario's process, under inspection."""

    def __init__(self, subject: Subject, switch: int, meters: Meters, asked: Inspection) -> None:
        self._subject, self._switch, self._meters, self._asked = subject, switch, meters, asked

    def run(self) -> None:
        self.order(Mode.RUN)  # a first collection makes the later ones quick
        self.order(Mode.RUN, self._asked.warm_up)
        send(in_program=not self._subject.is_python)
        if self._asked.collect and (remedy := self.deferral()):
            send(deferred=remedy)
            return
        send(sites=tuple(self.outside()))
        if self._subject.is_python:
            self.order(Mode.LOOK)

    def order(self, mode: Mode, steps: int = 1) -> None:
        os.pwrite(self._switch, bytes([mode]), 0)
        self._subject.order(steps, *[0] * self._asked.collect)

    def outside(self) -> list[Site]:
        """Tracing makes a step tens of times slower, so it runs only until each call shows."""

        def watch(mode: Mode, steps: int) -> list[Site]:
            return growing(partial(take_census, self._meters), partial(self.order, mode), steps)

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
        if sum(freed.values()) < max(
            GIVEN_BACK * expected, 2 * asked.rate, row_of(first).floor.total
        ):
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
        if self._subject.is_python and "garbage" not in self._subject.told:  # it never collected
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
        if self._subject.is_python:  # a program would take it for a step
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
    if job.tests:
        layer.prove(proofs)
        seen = identify(job, card, layer.platforms)
        job = replace(job, devices=device_names(seen, layer.platforms))
    with open_suite(replace(job, inspection=asked), job.files[0]) as suite:
        try:
            if isinstance(suite, NativeSuite):
                send(sites=tuple(sites_of(suite, name, asked, lab)))
            elif isinstance(suite, PythonSuite) and asked.seconds:
                _inspect_peak(suite, name, asked, lab)
            elif isinstance(suite, PythonSuite):
                _inspect_python(suite, name, asked, lab)
        except Failed as failure:
            send(note=f"The inspection stopped early: {kind_of_failure(str(failure))}.")
        except Skipped:
            send(note="The inspection stopped early, since the scenario skipped itself.")
    if layer.loaders and not job.icd:  # then nothing has asked for the platform's name yet
        layer.prove_with(proofs, layer.loaders[0])
        send(identity=identify(job, card, layer.platforms))
    send(distributions=tuple(_distributions()))
    send(end=True)


def _inspect_python(suite: PythonSuite, name: str, asked: Inspection, lab: Lab) -> None:
    worker, arguments = suite.worker(name)
    with tempfile.NamedTemporaryFile(prefix="leakmatrix-") as switch:
        os.write(switch.fileno(), bytes([Mode.RUN]))
        order = json.dumps([worker, switch.name, vars(asked)])
        command = python_command("sites.inspected", order, *arguments)
        with lab.launch(command, suite.job.memory) as subject:
            subject.timeout = suite.job.timeout
            try:
                Inspected(subject, switch.fileno(), lab.meters, asked).run()
                lab.meters.coverage()  # which finds the OpenCL loaders in use
            finally:
                _send_findings(subject)
    lacks_memray = subject.told.get("note") == NO_MEMRAY  # as with no network
    if lacks_memray and not isinstance(suite, Script):
        send(sites=tuple(s for s in sites_of(suite, name, asked, lab) if s.kind == "native"))


def _inspect_peak(suite: PythonSuite, name: str, asked: Inspection, lab: Lab) -> None:
    is_script = isinstance(suite, Script)  # whose peak may lie outside its loop
    worker, arguments = ("", suite.command(name)[1:]) if is_script else suite.worker(name)
    order = json.dumps([worker, arguments[0] if is_script else suite.path, vars(asked)])
    with lab.launch(python_command("sites.peak", order, *arguments), suite.job.memory) as subject:
        subject.timeout = suite.job.timeout
        suite.prepare(subject.scratch.work)
        subject.order(1)
        _send_findings(subject)


def _send_findings(subject: Subject) -> None:
    send(sites=tuple(Site(**site) for site in subject.told.get("sites", ())))
    send(note=subject.told.get("note"))


def _distributions() -> Iterator[Distribution]:
    for package in metadata.distributions():
        if name := package.metadata["Name"]:
            listed = (package.read_text("RECORD") or "", package.read_text("top_level.txt") or "")
            tops = {line.partition("/")[0].partition(".")[0] for line in "\n".join(listed).split()}
            modules = tuple(filter(str.isidentifier, {*tops, name.replace("-", "_")}))
            yield Distribution(name, modules, *_origin(package.read_text("direct_url.json")))


def _origin(direct_url: str | None) -> tuple[str | None, str | None]:
    """A package's URL and commit, by the record that its installer left."""
    try:
        found = json.loads(direct_url or "")
        folder = f"#subdirectory={found['subdirectory']}" if "subdirectory" in found else ""
        if vcs := found.get("vcs_info"):
            return f"{vcs['vcs']}+{found['url']}@{vcs['commit_id']}{folder}", vcs["commit_id"]
        return found["url"] + folder, None
    except (ValueError, KeyError, TypeError, AttributeError):
        return None, None
