"""The verdict on one process of a watched program, a pure function of its timeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from leakmatrix.model.meters import MIB, WAITING
from leakmatrix.model.units import count, format_bytes, format_time
from leakmatrix.probe.verdict import loops
from leakmatrix.probe.verdict.answer import SECONDS, Answer, answer_along
from leakmatrix.probe.verdict.loops import FEWEST_ROUNDS
from leakmatrix.probe.verdict.timeline import LOOP, Loop, Timeline, Track

FEWEST_ROUNDS_TO_RUN_OUT = 5
# Of a process's life. A loop that takes less may have missed something, or is a mere detail.
MOST, DETAIL = 1 / 2, 1 / 20
LINGERING = 1.5  # seconds that a script may wait after its loop, and still be all about that loop
LARGE_PHASE = 16 * MIB
AFTERWARDS = 3 / 2  # times the moment of a collection: until then growth must have ceased


def judge(timeline: Timeline, must_see: float, *, ran_out: bool = False) -> Answer:
    answer = _judge(timeline, must_see, FEWEST_ROUNDS_TO_RUN_OUT if ran_out else FEWEST_ROUNDS)
    if timeline.finalized and not answer.findings:
        answer = _until_finalized(timeline, timeline.finalized, must_see) or answer
    if answer.verdict == "clean" and not answer.notes:
        answer.notes = [*_earlier_growth(timeline)][:1]
    return answer


def _judge(timeline: Timeline, must_see: float, fewest: int) -> Answer:
    """By rounds where a loop takes most of the time, and else by time as well."""
    track, candidates = timeline.track, loops.candidates(timeline)
    by_rounds = _by_rounds(timeline, candidates, must_see, fewest)
    loop = by_rounds.loop if by_rounds else next(iter(candidates), None)
    life = track.work(timeline.ready, track[-1].time) if loop else 0
    taken = track.work(*loop.span) if loop else 0
    if by_rounds and taken >= MOST * life:
        return by_rounds
    by_time = answer_along(loops.by_time(timeline), timeline, [], must_see)
    if not loop:
        return by_time
    if not by_rounds:
        is_slow = loop.kind == LOOP and loop.rounds < fewest and taken >= MOST * life
        return _too_few(loop, by_time) if is_slow else by_time
    is_idle = track[-1].time - loop.span[1] > max(taken, LINGERING)
    if by_rounds.findings and is_idle and not by_time.findings:
        reason = f"{by_rounds.findings[0].meter} grew in the loop at {loop.place}, which may have "
        reason += "loaded data, and the process has been idle since: watch it while it works"
        is_server = loop.kind != LOOP  # that waits for more
        return by_rounds if is_server else Answer(timeline, reason=reason, is_short=True)
    is_detail = taken < DETAIL * life and life > SECONDS and not by_time.is_short
    return by_time if is_detail or (by_time.findings and not by_rounds.findings) else by_rounds


def _by_rounds(
    timeline: Timeline, candidates: list[Loop], must_see: float, fewest: int
) -> Answer | None:
    """By the outermost loop that gives an answer."""

    def along(loop: Loop, rivals: list[Loop]) -> Answer:
        return answer_along(loops.by_rounds(loop), timeline, rivals, must_see)

    usable = [loop for loop in candidates if len(loop.track) >= fewest]
    answers = (along(loop, [e for e in candidates if len(e.track) >= 3]) for loop in usable[:3])
    first = next(answers, None)
    if first and first.verdict == "inconclusive":
        first = next((each for each in answers if each.verdict != "inconclusive"), first)
    # The readings at the ends of the main loop's own rounds give the best rate.
    if first and first.findings and first.loop and first.loop in usable:
        again = along(first.loop, [first.loop])
        return again if again.findings else first
    return first


def _until_finalized(timeline: Timeline, moment: float, must_see: float) -> Answer | None:
    """Steady growth that ends just as the finalizers run was garbage, and not data being loaded."""
    before = Track(each for each in timeline.track if each.time < moment)
    after = Track(each for each in timeline.track if moment <= each.time <= AFTERWARDS * moment)
    early = replace(timeline, track=before, is_over=False)
    answer = answer_along(loops.by_time(early), early, [], must_see)
    piles = []
    for finding in (each for each in answer.findings if after and each.unit == "bytes"):
        rate, levels = finding.per_second or 0, [e.reading.get(finding.meter, 0) for e in after]
        pile = round(rate * before.seconds)
        if pile >= WAITING and levels[-1] - levels[0] < rate * after.seconds / 4:
            piles.append(replace(finding, kind="uncollected", peak=pile))
    if not piles:
        return None
    note = f"about {format_bytes(piles[0].peak or 0)} waited until Go's collector ran finalizers"
    return replace(answer, timeline=timeline, findings=piles, notes=[note])


def _too_few(loop: Loop, by_time: Answer) -> Answer:
    seen = f"only {count(loop.rounds, 'round')} of the loop at {loop.place} were seen"
    wanted = f"watch {2 * FEWEST_ROUNDS}, which take {format_time(2 * FEWEST_ROUNDS / loop.pace)}"
    is_level = by_time.verdict == "clean" or by_time.is_short
    return Answer(by_time.timeline, reason=f"{seen}: {wanted}", is_short=is_level, loop=loop)


def _earlier_growth(timeline: Timeline) -> Iterator[str]:
    """To load data, and to leak in a phase that has ended, look alike. So the reader is told."""
    track = loops.by_time(timeline).track
    for meter in ("pool", "heap", "resident") if track else ():
        levels = [sample.reading.get(meter, 0) for sample in track]
        kept = min(levels[len(levels) * 3 // 4 :]) - levels[0]
        reached = next(
            s.time for s, level in zip(track, levels) if level >= levels[0] + 0.95 * kept
        )
        if kept >= LARGE_PHASE and reached - track[0].time >= track.seconds / 4:
            yield f"{meter} rose by {format_bytes(kept)} for {format_time(reached)}, then no more"
