"""A program in a cell, which we may stop once the answer is firm and run again to confirm it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from leakmatrix.model.limits import excess
from leakmatrix.model.meters import GIB, row_of
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.process.subject import Failed, OutOfResources, Subject
from leakmatrix.probe.program.conclusion import conclude, with_blind
from leakmatrix.probe.program.ending import Ending, kills_for_memory
from leakmatrix.probe.program.watcher import Listener, Watcher
from leakmatrix.probe.proofs import Proofs
from leakmatrix.probe.verdict.numbers import BUDGET, HORIZON, PATIENCE
from leakmatrix.probe.verdict.peaks import without_growth

QUICK = 1 / 4  # of the budget
LARGE = 2 * GIB  # of growth is not left to level off
LOOK_EVERY = 1.25  # times its age


def judge_program(
    job: Job,
    lab: Lab,
    proofs: Proofs,
    name: str,
    command: Sequence[str],
    prepare: Callable[[str], None] | None = None,
) -> Outcome:
    """`prepare` is given the fresh scratch folder, in which it runs."""

    def run(quick: bool) -> Outcome:
        outcome = _run(replace(job, quick=quick), lab, name, command, prepare)
        failed = {m: why for m, why in proofs.failed.items() if not row_of(m).optional}
        if outcome.reach.get("device") == 0:  # a card that it never touched need not be readable
            failed.pop("device", None)
        return with_blind(without_growth(outcome), failed)

    first = run(job.quick)
    if first.verdict != "leak":
        return first
    doubts = [reader.doubt(first) for reader in lab.meters.readers]
    if not any(doubts) and any(not excess(first.findings, each) for each in job.limits_of(name)):
        return first
    second = run(False)
    second = replace(second, seconds=round(first.seconds + second.seconds, 2))
    if second.verdict == "clean" and not any(doubts) and not first.quick:
        reason = "memory grew in one run and not in the next"
        return replace(second, verdict="inconclusive", reason=reason, reach={})
    return second


def _run(
    job: Job,
    lab: Lab,
    name: str,
    command: Sequence[str],
    prepare: Callable[[str], None] | None,
) -> Outcome:
    listener, kills = Listener(lab.meters.setting.toolkit), kills_for_memory()
    # The shell waits for a line on our channel, so that the folder can be prepared first.
    started = ["/bin/sh", "-c", 'read -r _ <&3 && exec "$@" 3<&-', "sh", *command]
    more = {**listener.variables, "LEAKMATRIX_BOARD": ""}
    with listener.socket, lab.launch(started, job.memory, more=more) as subject:
        subject.timeout = job.timeout
        if prepare:
            prepare(subject.scratch.work)
        meters = lab.meters
        watcher = Watcher(listener, meters.tree, meters.setting, meters.readers, subject.scratch)
        subject.release()
        try:
            code = _follow(job, subject, watcher)
            ending = Ending() if code is None else Ending.of(code, kills)
        except Failed as failure:
            code, ending = None, Ending(str(failure), isinstance(failure, OutOfResources))
        watcher.close(has_ended=code is not None)
        with contextlib.suppress(OSError):
            subject.send_inputs()
        outcome = conclude(name, watcher, ending, job.must_see)
        return replace(outcome, log=subject.log, quick=job.quick and code is None)


def _follow(job: Job, subject: Subject, watcher: Watcher) -> int | None:
    """Its exit code, or None if it has shown enough. Its end tells most, so it gets some time."""
    budget, due = BUDGET * (QUICK if job.quick else 1), 0.5
    while (code := subject.attend(watcher.attend)) is None:
        age = watcher.age
        if age >= 0.9 * job.timeout:
            break
        if age < due:
            continue
        due = min(LOOK_EVERY * age, age + 2)
        so_far = conclude("", watcher, Ending(), job.must_see)
        worked = age - max((each.timeline.ready for each in watcher.living.values()), default=0)
        is_far = so_far.steps >= HORIZON or (so_far.verdict == "leak" and not so_far.loop)
        is_due = worked >= (budget / 2 if is_far else budget)
        if so_far.verdict == "inconclusive":
            is_due = worked >= PATIENCE * BUDGET and (so_far.steps > 16 or bool(so_far.blind))
        for finding in so_far.findings:
            grown = (finding.per_second or 0) * worked
            large = row_of(finding.meter).large if finding.unit == "count" else LARGE
            is_due |= grown >= min(large or LARGE, subject.memory / 2)
        if is_due:
            break
    return code
