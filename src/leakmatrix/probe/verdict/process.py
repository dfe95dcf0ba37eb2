"""The verdict on one process of a watched program, a pure function of its timeline."""

from __future__ import annotations

from collections.abc import Iterator

from leakmatrix.model.meters import MIB
from leakmatrix.model.units import count, format_bytes, format_time
from leakmatrix.probe.verdict import loops
from leakmatrix.probe.verdict.look import SECONDS, Judged, Look
from leakmatrix.probe.verdict.loops import FEWEST_ROUNDS
from leakmatrix.probe.verdict.timeline import LOOP, Loop, Timeline

FEWEST_ROUNDS_TO_RUN_OUT = 5
# Of a process's life. A loop that takes less may have missed something, or is a mere detail.
MOST, DETAIL = 1 / 2, 1 / 20
LINGERING = 1.5  # seconds that a script may wait after its loop, and still be all about that loop
LARGE_PHASE = 16 * MIB


def judge(timeline: Timeline, must_see: float, *, ran_out: bool = False) -> Judged:
    judged = _judge(timeline, must_see, FEWEST_ROUNDS_TO_RUN_OUT if ran_out else FEWEST_ROUNDS)
    if judged.verdict == "clean":
        judged.notes += [*_phases(timeline)][:1]
    return judged


def _judge(timeline: Timeline, must_see: float, fewest: int) -> Judged:
    """By rounds where a loop takes most of the time, and else by time as well."""
    lasting, end = loops.lasting(timeline), timeline.track[-1].time
    life = loops.work(timeline.track, timeline.ready, end) if lasting else 0
    by_rounds = _by_rounds(timeline, lasting, must_see, fewest)
    loop = by_rounds.loop if by_rounds else next(iter(lasting), None)
    taken = loops.work(timeline.track, *loop.span) if loop else 0
    if by_rounds and taken >= MOST * life:
        return by_rounds
    by_time = Look(timeline, loops.by_time(timeline), []).judge(must_see)
    if not loop:
        return by_time
    if not by_rounds:
        is_slow = loop.kind == LOOP and loop.rounds < fewest and taken >= MOST * life
        return _too_few(loop, by_time) if is_slow else by_time
    idle = end - loop.track[-1].time
    if by_rounds.findings and idle > max(taken, LINGERING) and not by_time.findings:
        if loop.kind != LOOP:  # a server that waits for more
            return by_rounds
        reason = f"{by_rounds.findings[0].meter} grew in the loop at {loop.place}, which may have "
        reason += "loaded data, and the process has been idle since: watch it while it works"
        return Judged(timeline, reason=reason, is_short=True)
    is_detail = taken < DETAIL * life and life > SECONDS and not by_time.is_short
    return by_time if is_detail or (by_time.findings and not by_rounds.findings) else by_rounds


def _by_rounds(
    timeline: Timeline, lasting: list[Loop], must_see: float, fewest: int
) -> Judged | None:
    """By the outermost loop that gives an answer."""
    usable = [loop for loop in lasting if len(loop.track) >= fewest]
    verdicts = (
        Look(timeline, loops.by_rounds(each), lasting).judge(must_see) for each in usable[:3]
    )
    if not (first := next(verdicts, None)):
        return None
    if first.verdict == "inconclusive":
        first = next((each for each in verdicts if each.verdict != "inconclusive"), first)
    # The readings at the ends of the main loop's own rounds give the best rate.
    if first.findings and (main := next((each for each in usable if each is first.loop), None)):
        again = Look(timeline, loops.by_rounds(main), [main]).judge(must_see)
        return again if again.findings else first
    return first


def _too_few(loop: Loop, by_time: Judged) -> Judged:
    seen = f"only {count(loop.rounds, 'round')} of the loop at {loop.place} were seen"
    wanted = f"watch {2 * FEWEST_ROUNDS}, which take {format_time(2 * FEWEST_ROUNDS / loop.pace)}"
    is_level = by_time.verdict == "clean" or by_time.is_short
    return Judged(by_time.timeline, reason=f"{seen}: {wanted}", is_short=is_level, loop=loop)


def _phases(timeline: Timeline) -> Iterator[str]:
    """To load data and to leak in a loop that has ended look alike, so the reader is told."""
    end = timeline.track[-1]
    for loop in sorted(timeline.loops.values(), key=lambda each: -each.track.seconds):
        first, last = loop.track[0], loop.track[-1]
        for meter in ("pool", "heap") if last.time < loops.LAST_PART * end.time else ():
            kept = min(each.reading.get(meter, 0) for each in (last, end)) - first.reading.get(
                meter, 0
            )
            if kept >= LARGE_PHASE and loop.track.seconds >= DETAIL * end.time:
                yield f"{meter} rose by {format_bytes(kept)} at {loop.place}, and then no more"
