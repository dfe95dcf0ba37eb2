"""From the answers on a program's processes to its one outcome."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from leakmatrix.model.meters import HOST_MEMORY, METERS, OPENCL, Meter, row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_amount, format_time, largest_reach
from leakmatrix.probe.program.ending import Ending, why_it_ran_out
from leakmatrix.probe.program.figures import curves_of, with_peaks
from leakmatrix.probe.program.processes import Watched
from leakmatrix.probe.program.watcher import Watcher
from leakmatrix.probe.verdict.answer import Answer
from leakmatrix.probe.verdict.findings import rounded
from leakmatrix.probe.verdict.process import judge
from leakmatrix.probe.verdict.timeline import Timeline

# Of the run. A process that lived for less has given its memory back, or has only just begun.
SHARE_IF_ENDED, SHARE_IF_LIVING = 1 / 3, 1 / 5
STAGE, LAST = 0.5, 2  # seconds that a stage takes at least, and within which the last one ends


def conclude(name: str, watcher: Watcher, ending: Ending, must_see: float) -> Outcome:
    everyone = [each for each in (*watcher.living.values(), *watcher.ended) if each.timeline.track]
    if not everyone:
        reason = ending.failure or "it ended at once"
        return Outcome(name, "error" if ending.failure else "inconclusive", reason=reason)
    ran_out, judged = ending.ran_out(everyone), _long_lived(everyone)
    brief = [e for e in everyone if e not in judged and e.timeline.track.seconds >= STAGE]
    if ran_out:  # those that it died in
        judged += [each for each in brief if each.timeline.track[-1].time > watcher.age - LAST]
    answers = [judge(each.timeline, must_see, ran_out=ran_out) for each in judged]
    answers += [*_of_whole(watcher, answers)]
    growing = [*_growing_stages([e.timeline for e in brief if e not in judged], must_see)]
    answers += [each for each in growing if not each.timeline.is_over]
    answers.sort(key=_weight, reverse=True)
    lead = answers[0]
    findings = [_in_steps_of(answers, each) for answer in answers for each in answer.findings]
    notes = dict.fromkeys(note for each in (*answers, *growing) for note in each.notes)
    loop = lead.loop or next((each.loop for each in answers if findings and each.loop), None)
    outcome = Outcome(
        name,
        lead.verdict,
        reason=f"in {lead.timeline.label}, {lead.reason}"
        if answers[1:] and lead.reason and lead.timeline.pid
        else lead.reason,
        findings=tuple(_with_pool(finding, judged) for finding in findings),
        steps=lead.timeline.rounds_of(loop) if loop else round(watcher.age),
        seconds=round(watcher.age, 2),
        reach=_reach(answers, loop.pace if loop else 1) if lead.verdict != "inconclusive" else {},
        curves=curves_of(answers),
        notes=tuple(notes) if ran_out else (*_time_left(lead), *notes),
        loop=loop.place if loop else None,
    )
    outcome = with_peaks(_with_gaps(outcome, watcher, judged), everyone, watcher.peaks, lead)
    if not ending.failure:
        return outcome
    reason = ending.failure + (f": {why_it_ran_out(outcome, everyone)}" if ran_out else "")
    return replace(outcome, verdict="leak" if findings else "error", reason=reason, reach={})


def _long_lived(everyone: list[Watched]) -> list[Watched]:
    """Workers that take turns may each grow, and the program does not."""
    end = max(each.timeline.track[-1].time for each in everyone)

    def counts(one: Timeline) -> bool:
        start, stop = one.track[0].time, one.track[-1].time
        takes_turns = one.name.startswith("a worker") and any(
            other.name == one.name
            and other.track.seconds > one.track.seconds / 2
            and (other.track[-1].time <= start or other.track[0].time >= stop)
            for other in (each.timeline for each in everyone)
        )
        share = SHARE_IF_LIVING if stop >= 0.9 * end else SHARE_IF_ENDED
        return not takes_turns and stop - start >= share * end

    longest = max(everyone, key=lambda each: each.timeline.track.seconds)
    return [each for each in everyone if counts(each.timeline)] or [longest]


def _growing_stages(brief: list[Timeline], must_see: float) -> Iterator[Answer]:
    """Of the commands that a script runs in turn, but for those that it runs again and again.

    One that has ended gave its memory back. One that has only begun may be loading data.
    """
    runs = Counter(each.name for each in brief)
    for timeline in (e for e in brief if runs[e.name] <= 2 and not e.name.startswith("a worker")):
        for finding in judge(timeline, must_see).findings[:1]:
            grew = f"{finding.meter} grew by {format_amount(finding.per_second or 0, finding.unit)}"
            if timeline.is_over:
                yield Answer(
                    timeline, notes=[f"{grew} a second in {timeline.label} until it ended"]
                )
            else:
                reason = f"{grew} a second, but it has only begun: watch a longer run"
                yield Answer(timeline, reason=reason)


def _of_whole(watcher: Watcher, answers: list[Answer]) -> Iterator[Answer]:
    """It adds steady growth that no one process has shown or accounted for."""
    if not watcher.whole.track:
        return
    whole = judge(replace(watcher.whole, ready=max(e.timeline.ready for e in answers)), math.inf)
    known = {row_of(finding.meter).resource for each in answers for finding in each.findings}
    if not watcher.has_had_several:
        known |= {HOST_MEMORY, "threads"}
    elif any(each.notes or not (each.verdict == "clean" or each.is_short) for each in answers):
        known.add(HOST_MEMORY)
    if all(finding.meter != "files" for finding in whole.findings):
        known.add("files")  # one file that grows is the program's output
    if findings := [each for each in whole.findings if row_of(each.meter).resource not in known]:
        yield replace(whole, findings=findings, reach={})


def _weight(answer: Answer) -> tuple[float, ...]:
    """The gravest leads. A process that showed too little yields to a clean one that did the work,
    and not to a shell that merely waits for it."""
    timeline, size = answer.timeline, answer.timeline.track[-1].reading.get("resident", 0)
    if answer.findings:
        first = answer.findings[0]
        return 3, bool(timeline.pid), first.unit == "bytes", first.per_second or 0
    if answer.verdict == "clean" and answer.loop:
        return 1, -answer.loop.kind, size
    return (0, size) if answer.verdict == "clean" or answer.is_short else (2, size)


def _in_steps_of(answers: Sequence[Answer], finding: Finding) -> Finding:
    """A process with no loop of its own may follow the rounds of the one that drives it."""
    if not (finding.timed and (loop := next((each.loop for each in answers if each.loop), None))):
        return finding
    rates = (finding.per_step, finding.low, finding.high)
    rate, low, high = (rounded(each / loop.pace) for each in rates)
    return replace(finding, per_step=rate, low=low, high=high, timed=False)


def _with_pool(finding: Finding, judged: Sequence[Watched]) -> Finding:
    pools = next((each.pools for each in judged if each.timeline.label == finding.process), {})
    if finding.meter != "pool" or not pools:
        return finding
    return replace(finding, pool=max(pools, key=lambda name: pools[name][1] - pools[name][0]))


def _reach(answers: Sequence[Answer], steps_a_second: float) -> dict[Meter, float]:
    """What would have shown in any of the processes."""
    per_second = largest_reach(
        {meter: rate * (each.loop.pace if each.loop else 1) for meter, rate in each.reach.items()}
        for each in answers
    )
    grown = {finding.meter for each in answers for finding in each.findings}
    return {m: rounded(rate / steps_a_second) for m, rate in per_second.items() if m not in grown}


def _time_left(lead: Answer) -> Iterator[str]:
    for finding in (each for each in lead.findings[:1] if each.kind == "growth"):
        if (room := lead.timeline.room(finding.meter)) and finding.per_second:
            time, left = room.left / finding.per_second, format_amount(room.left, finding.unit)
            yield f"at this rate it reaches {room.whose} in {format_time(time)} ({left} left)"


def _with_gaps(outcome: Outcome, watcher: Watcher, judged: Sequence[Watched]) -> Outcome:
    coverages = [each.coverage for each in judged]
    if wrong := next((each.wrong for each in coverages if each.wrong), None):
        return replace(outcome, verdict="error", reason=wrong, findings=(), reach={})
    blind = {meter: why for each in coverages for meter, why in each.blind.items()}
    unseen = {what: why for each in coverages for what, why in each.unseen.items()}
    absent = set.intersection(*(each.absent for each in coverages)) if outcome.reach else set()
    if watcher.is_unlisted() and "device" not in absent:
        why = "the driver does not list the program's processes, as in some containers"
        (unseen if "pool" in outcome.reach else blind)["device"] = why
    hidden = {*blind, *(meter for each in coverages for meter in each.no_reach)}
    # A CUDA job loads ICDs when it lists the hardware, as MPI does. Its card has a meter anyway.
    if any(each.has_cuda_pool for each in judged):
        for meter in [meter for meter in blind if row_of(meter).resource == OPENCL]:
            unseen[OPENCL] = blind.pop(meter)
    reach = {**dict.fromkeys(absent, 0.0), **outcome.reach}
    reach = {meter: reach[meter] for meter in METERS if meter in reach and meter not in hidden}
    return with_blind(replace(outcome, reach=reach, unseen=unseen), blind)


def with_blind(outcome: Outcome, more: Mapping[Meter, str]) -> Outcome:
    """Memory that no meter sees rules out `clean`."""
    outcome = replace(outcome, blind={**outcome.blind, **more})
    return outcome.undecided_as_blind() if outcome.blind and outcome.verdict == "clean" else outcome
