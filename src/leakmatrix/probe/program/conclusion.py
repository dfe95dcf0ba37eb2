"""From the timelines of a program's processes to its one outcome."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from leakmatrix.model.meters import METERS, MIB, Meter, row_of
from leakmatrix.model.records import Curve, Finding, Outcome
from leakmatrix.model.units import format_amount, format_time, largest_reach
from leakmatrix.probe.program.ending import Ending, why_it_ran_out
from leakmatrix.probe.program.processes import Watched
from leakmatrix.probe.program.watcher import Watcher
from leakmatrix.probe.verdict.findings import ranked, rounded
from leakmatrix.probe.verdict.look import Judged
from leakmatrix.probe.verdict.numbers import LOADING
from leakmatrix.probe.verdict.process import judge
from leakmatrix.probe.verdict.timeline import Loop, Timeline

LASTING = 1 / 3  # of the run. A process that lived for less has given its memory back
STILL_THERE = 1 / 5  # the same for one that lived until the end
MOST_CURVES, CURVE_POINTS = 12, 120
UNLISTED = 64 * MIB  # of the card were taken, and the driver knows of no process of the program's


def conclude(name: str, watcher: Watcher, ending: Ending, must_see: float) -> Outcome:
    everyone = [each for each in (*watcher.living.values(), *watcher.ended) if each.timeline.track]
    ran_out = ending.ran_out(everyone)
    lasting = _lasting(watcher, everyone)
    verdicts = [judge(each.timeline, must_see, ran_out=ran_out) for each in lasting]
    verdicts += _of_whole(watcher, verdicts)
    lead = _lead(verdicts) if verdicts else Judged(Timeline(name), reason="it ended at once")
    findings = [finding for each in verdicts if each is not lead for finding in each.findings]
    findings = [*lead.findings, *(_in_steps_of(lead, each) for each in ranked(findings))]
    outcome = Outcome(
        name,
        lead.verdict,
        reason=lead.reason if len(lasting) < 2 or not lead.reason else _in(lead, lead.reason),
        findings=tuple(_with_pool(finding, lasting) for finding in findings),
        steps=_rounds(lead.timeline, lead.loop) if lead.loop else round(watcher.age),
        seconds=round(watcher.age, 2),
        reach=_reach(verdicts, lead, findings),
        curves=_curves(verdicts, lead),
        notes=(*_limits(lead, ran_out), *dict.fromkeys(n for v in verdicts for n in v.notes)),
        loop=lead.loop and lead.loop.place,
    )
    outcome = _with_peaks(_with_gaps(outcome, watcher, lasting), watcher, everyone, lead)
    if not ending.failure:
        return outcome
    reason = ending.failure + (f": {why_it_ran_out(outcome, everyone)}" if ran_out else "")
    verdict = "leak" if outcome.findings else "error"
    return replace(outcome, verdict=verdict, reason=reason, reach={})  # type: ignore[arg-type]


def _rounds(timeline: Timeline, loop: Loop) -> int:
    """In all the stretches in which they were counted."""
    alike = (e for e in timeline.loops.values() if (e.place, e.kind) == (loop.place, loop.kind))
    return max(loop.rounds, sum(each.rounds for each in alike))


def _in(judged: Judged, text: str) -> str:
    return f"in {judged.timeline.label}, {text}"


def _lasting(watcher: Watcher, everyone: list[Watched]) -> list[Watched]:
    """Workers that take turns may each grow, and the program does not."""
    end = max((each.timeline.track[-1].time for each in everyone), default=0)

    def lasts(timeline: Timeline) -> bool:
        first_end, last_start = watcher.turns.get(timeline.name, (math.inf, 0))
        start, stop = timeline.track[0].time, timeline.track[-1].time
        is_there = stop >= 0.9 * end
        if timeline.name.startswith("a worker") and (start >= first_end or stop <= last_start):
            return stop - start >= 0.6 * end
        return stop - start >= (STILL_THERE if is_there else LASTING) * end

    found = [each for each in everyone if lasts(each.timeline)]
    return found or sorted(everyone, key=lambda each: each.timeline.track.seconds)[-1:]


def _of_whole(watcher: Watcher, verdicts: list[Judged]) -> list[Judged]:
    """It adds what no process has shown. Workers come and go, so only steady growth counts."""
    if not watcher.whole.track:
        return []
    whole = replace(watcher.whole, ready=max((v.timeline.ready for v in verdicts), default=0))
    judged = judge(whole, math.inf)
    shown = {row_of(finding.meter).resource for each in verdicts for finding in each.findings}
    if not watcher.is_crowd or any(each.excused or each.verdict != "clean" for each in verdicts):
        shown.add(row_of("resident").resource)
    if not watcher.is_crowd:
        shown.add("threads")
    if all(finding.meter != "files" for finding in judged.findings):
        shown.add("files")  # one file that grows is the program's output
    judged.findings = [f for f in judged.findings if row_of(f.meter).resource not in shown]
    judged.reach = {meter: rate for meter, rate in judged.reach.items() if meter == "files"}
    if not judged.findings:
        judged.verdict, judged.is_short = "inconclusive", True
    elif main := next((each.loop for each in sorted(verdicts, key=_weight)[::-1]), None):
        judged.loop = main
        judged.findings = [_in_steps_of(judged, each) for each in judged.findings]
    return [judged]


def _lead(verdicts: list[Judged]) -> Judged:
    """A shell that merely waits does not vouch for a larger process that showed too little."""
    lead = max(verdicts, key=_weight)
    if lead.verdict != "clean" or lead.loop:
        return lead
    rivals = [lead, *(each for each in verdicts if each.is_short and each.timeline.is_python)]
    return lead if lead.timeline.is_python else max(rivals, key=lambda each: _size(each.timeline))


def _size(timeline: Timeline) -> int:
    return timeline.track[-1].reading.get("resident", 0)


def _weight(judged: Judged) -> tuple[int, float, float]:
    """The gravest comes first. A helper that had too little time to show much blocks nothing."""
    grave = {"leak": 3, "inconclusive": 0 if judged.is_short else 2, "clean": 1}[judged.verdict]
    if judged.findings:
        first = judged.findings[0]
        return grave, first.unit == "bytes", first.per_second or 0
    return grave, -judged.loop.kind if judged.loop else -math.inf, _size(judged.timeline)


def _in_steps_of(lead: Judged, finding: Finding) -> Finding:
    """A process with no loop of its own may follow the rounds of the one that drives it."""
    if not (finding.timed and lead.loop):
        return finding
    rate, low, high = (
        rounded(v / lead.loop.pace) for v in (finding.per_step, finding.low, finding.high)
    )
    return replace(finding, per_step=rate, low=low, high=high, timed=False)


def _with_pool(finding: Finding, lasting: Sequence[Watched]) -> Finding:
    pools = next((each.pools for each in lasting if each.timeline.label == finding.process), {})
    if finding.meter != "pool" or not pools:
        return finding
    return replace(finding, pool=max(pools, key=lambda name: pools[name][1] - pools[name][0]))


def _reach(verdicts: list[Judged], lead: Judged, findings: list[Finding]) -> dict[Meter, float]:
    """What would have shown in any of the processes, in the leading one's steps."""

    def pace(judged: Judged) -> float:
        return judged.loop.pace if judged.loop and len(judged.loop.track) > 1 else 1

    if lead.verdict == "inconclusive":
        return {}
    reaches = ({m: r * pace(each) / pace(lead) for m, r in each.reach.items()} for each in verdicts)
    reach, grown = largest_reach(reaches), {finding.meter for finding in findings}
    return {m: rounded(reach[m]) for m in METERS if m in reach and m not in grown}


def _limits(lead: Judged, ran_out: bool) -> Iterator[str]:
    for finding in () if ran_out else lead.findings[:1]:
        if (room := lead.timeline.room(finding.meter)) and finding.per_second:
            time, left = room.left / finding.per_second, format_amount(room.left, finding.unit)
            yield f"at this rate it reaches {room.whose} in {format_time(time)} ({left} left)"


def _curves(verdicts: list[Judged], lead: Judged) -> tuple[Curve, ...]:
    """The meters that grow, then the main ones of each process."""
    wanted = [(each, finding.meter) for each in (lead, *verdicts) for finding in each.findings]
    for meters in (("pool", "device", "cl-bytes", "heap"), ("resident",)):
        wanted += [(v, m) for v in (lead, *verdicts) if v.timeline.pid for m in meters]
    curves = {}
    for judged, meter in wanted:
        timeline = judged.timeline
        track, end = timeline.track, timeline.track[-1].time if timeline.track else 0
        if len(track) < 2 or not any(meter in each.reading for each in track):
            continue
        shown = [track[0], *{int(s.time / end * CURVE_POINTS): s for s in track[1:]}.values()]
        base, loop, line = shown[0].reading.get(meter, 0), lead.loop, judged.lines.get(meter)
        curves[timeline.label, meter] = Curve(
            meter,
            tuple(_step_at(loop, each.time) for each in shown),
            tuple(each.reading.get(meter, 0) - base for each in shown),
            line and (line[0], round(line[1] - base), line[2], round(line[3] - base)),
            seconds=tuple(round(each.time, 3) for each in shown),
            process=timeline.label,
            base=base,
            limit=timeline.limits[meter].left if meter in timeline.limits else None,
        )
    return tuple(curves.values())[:MOST_CURVES]


def _step_at(loop: Loop | None, time: float) -> int:
    if not loop or len(loop.track) < 2:
        return round(time)
    return round(loop.rounds_at(time)) if time >= loop.track[0].time else 0


def _with_gaps(outcome: Outcome, watcher: Watcher, lasting: Sequence[Watched]) -> Outcome:
    """Memory that no meter sees rules out `clean`."""
    coverages = [each.coverage for each in lasting]
    if wrong := next((each.wrong for each in coverages if each.wrong), None):
        return replace(outcome, verdict="error", reason=wrong, findings=(), reach={})
    blind = {meter: why for each in coverages for meter, why in each.blind.items()}
    unseen = {what: why for each in coverages for what, why in each.unseen.items()}
    absent = {m for m in METERS if coverages and all(m in each.absent for each in coverages)}
    card, taken = watcher.card, (watcher.first_free or 0) - (watcher.least_free or 0)
    if card and not card.is_proven and "device" not in absent and taken > UNLISTED:
        why = "the driver does not list the program's processes, as in some containers"
        (unseen if "pool" in outcome.reach else blind)["device"] = why
    hidden = {*blind, *(meter for each in coverages for meter in each.no_reach)}
    hidden |= {"heap"} if "the heap" in unseen else set()
    reach = {**dict.fromkeys(absent if outcome.reach else (), 0.0), **outcome.reach}
    reach = {meter: reach[meter] for meter in METERS if meter in reach and meter not in hidden}
    outcome = replace(outcome, reach=reach, blind=blind, unseen=unseen)
    return with_blind(outcome, {})


def with_blind(outcome: Outcome, more: Mapping[Meter, str]) -> Outcome:
    blind = {**outcome.blind, **more}
    if not blind or outcome.verdict != "clean":
        return replace(outcome, blind=blind)
    reason = "; ".join(f"the {meter} meter is blind: {why}" for meter, why in blind.items())
    return replace(outcome, verdict="inconclusive", reason=reason, reach={}, blind=blind)


def _with_peaks(
    outcome: Outcome, watcher: Watcher, everyone: Sequence[Watched], lead: Judged
) -> Outcome:
    """Each process has marks, and their sum has none."""
    marks = largest_reach(each.peaks for each in everyone)
    peaks = largest_reach([marks, watcher.peaks])
    peaks = {meter: int(peaks[meter]) for meter in METERS if peaks.get(meter)}
    held, end = {}, watcher.age
    is_crowd = sum(each.timeline.track.seconds > end / 10 for each in everyone) > 1
    is_crowd |= any(peaks[meter] > 1.1 * marks.get(meter, 0) for meter in peaks)
    if lead.loop and not (is_crowd or outcome.findings) and lead.timeline.pid:
        newer = lead.loop.track[len(lead.loop.track) // 2 :]
        for meter in peaks.keys() & {"heap", "pool", "cl-bytes"}:
            held[meter] = statistics.median_low(each.reading.get(meter, 0) for each in newer)
    sampled = tuple(meter for meter in peaks if is_crowd or meter == "device")
    # Its marks do not tell the start from the steps, so a small excess may be the imports'.
    on_top = {m: peaks[m] - size for m, size in held.items() if peaks[m] - size >= LOADING}
    return replace(outcome, peaks=peaks, held=held, on_top=on_top, sampled=sampled)
