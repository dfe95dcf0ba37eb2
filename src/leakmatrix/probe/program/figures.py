"""What an outcome shows of a watched program beside its verdict: curves and peaks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from leakmatrix.model.meters import METERS, Meter, Reading
from leakmatrix.model.records import Curve, Outcome
from leakmatrix.model.units import largest_reach
from leakmatrix.probe.program.processes import Watched
from leakmatrix.probe.verdict.answer import Answer
from leakmatrix.probe.verdict.numbers import WARM_UP
from leakmatrix.probe.verdict.timeline import Loop

MOST_CURVES, CURVE_POINTS = 12, 120
DRAWN = (("pool", "device", "cl-bytes", "heap"), ("resident",))


def curves_of(answers: Sequence[Answer]) -> tuple[Curve, ...]:
    """The meters that grow, then the main ones of each process. The first answer leads."""
    wanted = [(at, finding.meter) for at, each in enumerate(answers) for finding in each.findings]
    processes = [at for at, each in enumerate(answers) if each.timeline.pid]
    wanted += [(at, meter) for meters in DRAWN for at in processes for meter in meters]
    curves = (_curve(answers[at], meter, answers[0].loop) for at, meter in dict.fromkeys(wanted))
    return tuple(filter(None, curves))[:MOST_CURVES]


def _curve(answer: Answer, meter: Meter, loop: Loop | None) -> Curve | None:
    timeline, track = answer.timeline, answer.timeline.track
    if len(track) < 2 or not any(meter in each.reading for each in track):
        return None
    thinned = {int(each.time / track[-1].time * CURVE_POINTS): each for each in track[1:]}
    shown, line = [track[0], *thinned.values()], answer.lines.get(meter)
    base = track[0].reading.get(meter, 0)
    return Curve(
        meter,
        tuple(round(loop.rounds_at(each.time) if loop else each.time) for each in shown),
        tuple(each.reading.get(meter, 0) - base for each in shown),
        line and (line[0], round(line[1] - base), line[2], round(line[3] - base)),
        seconds=tuple(round(each.time, 3) for each in shown),
        process=timeline.label,
        base=base,
        limit=timeline.limits[meter].left if meter in timeline.limits else None,
    )


def with_peaks(
    outcome: Outcome, everyone: Sequence[Watched], sums: Reading, lead: Answer
) -> Outcome:
    """Each process has marks, and their sum has only samples."""
    found = largest_reach([sums, *(each.peaks for each in everyone)])
    peaks = {meter: int(found[meter]) for meter in METERS if found.get(meter)}
    main = [each for each in everyone if each.timeline.track.seconds > outcome.seconds / 10]
    sampled = tuple(meter for meter in peaks if len(main) > 1 or meter == "device")
    held, on_top = {}, {}
    if lead.loop and len(main) == 1 and not outcome.findings:
        track = lead.loop.track
        newer, warm = track[len(track) // 2 :], track[0].time + WARM_UP * track.seconds
        for meter in peaks.keys() & {"heap", "pool", "cl-bytes"}:
            held[meter] = max(each.reading.get(meter, 0) for each in newer)
            # A pool's mark is raised by the first round, if by any.
            since = lead.loop.span[0] if meter == "pool" else warm
            if (most := main[0].most_since(meter, since)) is not None:
                on_top[meter] = max(0, most - held[meter])
    return replace(outcome, peaks=peaks, held=held, on_top=on_top, sampled=sampled)
