"""One scenario, from a fresh process to its outcome, with the one loop that looks again."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from leakmatrix.model.limits import Limits, excess
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome, Verdict
from leakmatrix.probe import traces
from leakmatrix.probe.evidence import weigh
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.base import Coverage
from leakmatrix.probe.process.subject import Failed, Skipped, Subject
from leakmatrix.probe.process.template import Template
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.sources.scenario import LiveSource
from leakmatrix.probe.suites.base import Entry
from leakmatrix.probe.verdict.examination import Examination, Expected
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.numbers import BUDGET, FEWEST_STEPS, LONGEST, PATIENCE
from leakmatrix.probe.verdict.peaks import peaks_of
from leakmatrix.probe.verdict.plan import Plan, exact_plan, full_plan, quick_plan
from leakmatrix.probe.verdict.source import Disturbed, Exhausted

Choose = Callable[[list[Entry]], Entry]


def name_of(entry: Entry) -> str:
    label = entry.get("control")
    return str(entry["scenario"] if label is None else f"{entry['scenario']}[{label}]")


def outcome_of(entry: Entry, verdict: Verdict, quick: bool, reason: str = "") -> Outcome:
    return Outcome(
        name_of(entry),
        verdict,
        reason=reason,
        quick=quick,
        control_of=None if entry.get("control") is None else entry["scenario"],
        link=str(entry["link"]) if entry.get("link") else None,
        model=bool(entry.get("model")),
    )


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


def _is_undecided(outcome: Outcome) -> bool:
    """Whether more steps could help, and the answer matters."""
    return outcome.verdict == "inconclusive" and not (outcome.blind or outcome.control_of)


class Attempt(NamedTuple):
    """What one process gave."""

    entry: Entry
    outcome: Outcome
    judgement: Judgement | None  # before blind meters were taken into account


class Trial:
    """Judges a command that speaks the step protocol. It may announce its entries first."""

    def __init__(self, job: Job, lab: Lab, proofs: Proofs) -> None:
        self._job, self._lab, self._proofs = job, lab, proofs

    def watch(
        self, command: Sequence[str], entry: Entry, prepare: Callable[[str], None] | None = None
    ) -> Outcome:
        """For a program, which speaks no protocol."""
        from leakmatrix.probe.program.trial import judge_program  # slow to import

        return judge_program(self._job, self._lab, self._proofs, name_of(entry), command, prepare)

    def run(
        self,
        command: Sequence[str],
        entry: Entry,
        choose: Choose | None,
        template: Template | None = None,
    ) -> Outcome:
        """`entry` stands for the scenario until `choose` has picked it from the announcement.

        A quick look that cannot tell is followed by a full one, and a leak that would fail the
        run by a full one that confirms it. Only the first process may be a fork from `template`,
        and none is blamed for failing until a new start has failed too.
        """
        quick, suspicion, seconds = self._job.quick, None, 0.0
        while True:
            attempt = self._attempt(command, entry, choose, quick, suspicion, template)
            entry, outcome, judgement = attempt
            was_fork, template = template and template.has_forked, None
            if was_fork and outcome.verdict == "error":
                continue
            if outcome.verdict == "skipped" and seconds:  # what was measured must not vanish
                reason = f"a requirement failed in the second process: {outcome.reason}"
                outcome = replace(outcome, verdict="error", reason=reason)
            seconds += outcome.seconds
            expected = self._expected(entry)
            is_expected = bool(expected and expected(outcome.findings))
            if suspicion:
                break
            if judgement and judgement.findings:
                doubts = [reader.doubt(outcome) for reader in self._lab.meters.readers]
                if is_expected and not any(doubts):
                    break
                # Where a meter's own tool may have leaked, this process has shown nothing.
                suspicion = replace(judgement, findings=()) if any(doubts) else judgement
            elif not (quick and _is_undecided(outcome)):
                break
            quick = False
        is_expected &= bool(outcome.findings)
        return replace(outcome, seconds=round(seconds, 2), expected=is_expected)

    def _expected(self, entry: Entry) -> Expected | None:
        """For a control or a known leak: whether it is one that fails no run."""
        limits: list[Limits] = [{}] if entry.get("control") is not None else []
        limits += self._job.limits_of(name_of(entry))
        return (lambda found: not all(excess(found, each) for each in limits)) if limits else None

    def _attempt(
        self,
        command: Sequence[str],
        entry: Entry,
        choose: Choose | None,
        quick: bool,
        suspicion: Judgement | None,
        template: Template | None,
    ) -> Attempt:
        outcome = outcome_of(entry, "error", quick)
        coverage, judgement = Coverage(), None
        with self._lab.launch(command, self._job.memory, template) as subject:
            subject.timeout = self._job.timeout
            try:
                entry = choose(subject.receive()["entries"]) if choose else entry
                outcome = outcome_of(entry, "error", quick)
                judgement = self._judge(subject, entry, quick, suspicion, template)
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
            outcome = replace(outcome, log=subject.log, seconds=time.monotonic() - subject.started)
        return Attempt(entry, weigh(outcome, self._proofs, self._lab, coverage), judgement)

    def _judge(
        self,
        subject: Subject,
        entry: Entry,
        quick: bool,
        suspicion: Judgement | None,
        template: Template | None,
    ) -> Judgement:
        _check(entry)
        timeout = entry.get("timeout") or self._job.timeout
        budget = entry.get("budget") or min(BUDGET, timeout / (PATIENCE + 1))
        if not entry.get("timeout") and timeout == Job.timeout:
            # The default gives way to a raised budget, and to slow steps that must outlast a cache.
            timeout = max(timeout, (PATIENCE + 1) * budget) + (LONGEST if suspicion else 0)
        subject.timeout = timeout
        subject.memory = int(min(entry.get("memory") or subject.memory, self._lab.memory))
        source = LiveSource(subject, self._lab, list(self._proofs.failed))
        start_up = source.start_up()
        if template:  # a fork looks as far as a process that had to start
            start_up = template.start_up = template.start_up or start_up
        plan = self._plan(entry, quick, budget, start_up)
        examination = Examination(source, plan, suspicion, self._expected(entry))
        try:
            judgement = examination.judge()
        finally:
            traces.keep(name_of(entry), examination.samples)
        peaks = peaks_of(source.marks.stretches, examination.to_come(judgement))
        sampled = tuple(meter for meter in peaks["peaks"] if meter in source.marks.sampled)
        return replace(judgement, **peaks, sampled=sampled)

    def _plan(self, entry: Entry, quick: bool, budget: float, start_up: float) -> Plan:
        must_see = self._job.must_see
        if quick:
            return quick_plan(
                budget,
                must_see,
                start_up,
                control=entry.get("control") is not None,
                test=bool(entry.get("test")),
                counts_blocks=not entry.get("own_heap"),
            )
        if entry.get("steps"):
            return exact_plan(entry["steps"], must_see, budget)
        return full_plan(budget, must_see)
