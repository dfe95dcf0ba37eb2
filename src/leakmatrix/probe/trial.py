"""One scenario, from a fresh process to its outcome. A leak is confirmed in a second process."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from leakmatrix.model.budgets import Budget, excess
from leakmatrix.model.names import spelled
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome, Verdict
from leakmatrix.probe import traces
from leakmatrix.probe.evidence import weigh
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.base import Coverage
from leakmatrix.probe.process.subject import Failed, Skipped, Subject
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.sources.scenario import LiveSource
from leakmatrix.probe.verdict.examination import Examination
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.numbers import BUDGET, FEWEST_STEPS, PATIENCE
from leakmatrix.probe.verdict.plan import Plan, exact_plan, full_plan, quick_plan
from leakmatrix.probe.verdict.source import Disturbed, Exhausted

Entry = dict[str, Any]  # a scenario or control, as the worker describes it
Choose = Callable[[list[Entry]], Entry]


def name_of(entry: Entry) -> str:
    label = entry.get("control")
    return str(entry["scenario"] if label is None else f"{entry['scenario']}[{label}]")


def _check(entry: Entry) -> None:
    for name in ("timeout", "memory", "budget"):
        value = entry.get(name)
        if value is not None and not (isinstance(value, (int, float)) and value > 0):
            raise Failed(f"the scenario's {name} must be a positive number, not {value!r}")
    steps = entry.get("steps")
    if steps is not None and not (isinstance(steps, int) and steps >= FEWEST_STEPS):
        raise Failed(
            f"the scenario's steps must be a whole number, {FEWEST_STEPS} or more, not {steps!r}"
        )


class Trial:
    """Judges a command that announces its entries and then speaks the step protocol."""

    def __init__(self, job: Job, lab: Lab, proofs: Proofs) -> None:
        self._job, self._lab, self._proofs = job, lab, proofs

    def run(self, command: Sequence[str], name: str, choose: Choose) -> Outcome:
        """`name` stands for the scenario until `choose` has picked it from the announcement."""
        first, entry, judgement = self._process(command, name, choose, None)
        if not judgement or judgement.verdict != "leak":
            return first
        doubts = [reader.doubt(first) for reader in self._lab.meters.readers]
        if any(doubts):  # a meter's own tool may have leaked, so the first process shows nothing
            judgement = Judgement("inconclusive")
        elif any(not excess(first.findings, up_to) for up_to in self._budgets(entry)):
            return first
        second, _, _ = self._process(command, first.scenario, lambda _: entry, judgement)
        if second.verdict == "skipped":  # what was measured must not vanish in a skip
            reason = f"a requirement failed in the second process: {second.reason}"
            second = replace(second, verdict="error", reason=reason)
        return replace(second, seconds=round(first.seconds + second.seconds, 2))

    def _budgets(self, entry: Entry) -> list[Budget]:
        """Those within which a leak fails no run, and so needs no confirming."""
        if entry.get("control") is not None or not entry.get("confirm", True):
            return [{}]
        name = name_of(entry).casefold()
        return [up_to for pattern, up_to in self._job.known if spelled(pattern.casefold(), name)]

    def _process(
        self, command: Sequence[str], name: str, choose: Choose, suspicion: Judgement | None
    ) -> tuple[Outcome, Entry, Judgement | None]:
        outcome, coverage, judgement = Outcome(name, "error"), Coverage(), None
        entry: Entry = {}
        with self._lab.launch(command, self._job.memory) as subject:
            subject.timeout = self._job.timeout
            try:
                entry = choose(subject.receive()["entries"])
                outcome = Outcome(
                    name_of(entry),
                    "error",
                    control_of=None if entry.get("control") is None else entry["scenario"],
                    link=str(entry["link"]) if entry.get("link") else None,
                    model=bool(entry.get("model")),
                    quick=bool(entry.get("quick", self._job.quick)),
                )
                judgement = self._judge(subject, entry, outcome.quick, suspicion)
                outcome = replace(outcome, **vars(judgement))
                coverage = self._lab.meters.coverage()
                subject.finish()
            except Skipped as skipped:
                outcome = replace(outcome, verdict="skipped", reason=str(skipped), reach={})
            except Disturbed as failure:
                outcome = replace(outcome, verdict="inconclusive", reason=str(failure))
            except (Failed, Exhausted) as failure:
                verdict: Verdict = "leak" if outcome.verdict == "leak" else "error"
                outcome = replace(outcome, verdict=verdict, reason=str(failure), reach={})
            seconds = round(time.monotonic() - subject.started, 2)
            outcome = replace(outcome, log=subject.log, seconds=seconds)
        return weigh(outcome, self._proofs, self._lab, coverage), entry, judgement

    def _judge(
        self, subject: Subject, entry: Entry, quick: bool, suspicion: Judgement | None
    ) -> Judgement:
        _check(entry)
        subject.timeout = entry.get("timeout") or self._timeout(entry.get("budget") or 0)
        subject.memory = int(min(entry.get("memory") or subject.memory, self._lab.memory))
        source = LiveSource(subject, self._lab, list(self._proofs.failed))
        plan = self._plan(entry, quick, subject.timeout, source.start_up())
        examination = Examination(source, plan, seed=int(bool(suspicion)))
        try:
            if suspicion:
                return examination.second(suspicion)
            return examination.only() if self._budgets(entry) else examination.first()
        finally:
            traces.keep(name_of(entry), examination.samples)

    def _timeout(self, budget: float) -> float:
        """The default gives way to a raised budget, and one that the user chose does not."""
        timeout = self._job.timeout
        return max(timeout, (PATIENCE + 1) * budget) if timeout == Job.timeout else timeout

    def _plan(self, entry: Entry, quick: bool, timeout: float, start_up: float) -> Plan:
        must_see = self._job.must_see
        if quick:
            return quick_plan(must_see, start_up)
        if entry.get("steps"):
            return exact_plan(entry["steps"], must_see)
        return full_plan(entry.get("budget") or min(BUDGET, timeout / (PATIENCE + 1)), must_see)
