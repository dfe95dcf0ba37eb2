"""What one process's samples show along one axis: the rounds of a loop, or time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from leakmatrix.model.meters import HOST_MEMORY, METERS, Meter, row_of, unit_of
from leakmatrix.model.records import Finding
from leakmatrix.model.units import format_amount, format_bytes, format_time
from leakmatrix.probe.verdict import loops
from leakmatrix.probe.verdict.findings import ranked, rounded
from leakmatrix.probe.verdict.loops import Axis
from leakmatrix.probe.verdict.rise import Rise
from leakmatrix.probe.verdict.timeline import Loop, Timeline

ALWAYS = ("threads", "fds", "resident")
FEWEST_SAMPLES = 12
# With no loop, the seconds that make a verdict. Less will do for an exact meter of native code,
# and for a Python that has run too many lines to count them.
SECONDS, FEWER_SECONDS = 2.0, 0.7
IDLE = 0.01  # seconds of computing in all
ROUNDS_A_SECOND = 8  # at least, are taken to be in a program whose loop was not found
NOT_HELD = "no variable was found to hold it: suspect native code, or a lost reference"
NOT_OURS = "none of the program's own variables holds it: suspect a library, or native code"


@dataclass
class Answer:
    timeline: Timeline
    verdict: Literal["clean", "leak", "inconclusive"] = "inconclusive"
    reason: str = ""
    is_short: bool = False  # it is inconclusive for that alone
    loop: Loop | None = None  # whose rounds are the steps; else a step is a second
    findings: list[Finding] = field(default_factory=list)
    reach: dict[Meter, float] = field(default_factory=dict)
    lines: dict[Meter, tuple[float, float, float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # of a clean one: what grows and is meant to


def answer_along(axis: Axis, timeline: Timeline, rivals: Sequence[Loop], must_see: float) -> Answer:
    """`rivals` are the loops whose rounds the growth may turn out to follow."""
    if not axis.loop and len(axis.track) < FEWEST_SAMPLES:
        return _too_short(axis, timeline, is_level=True)
    seen = {meter for sample in axis.track for meter in sample.reading}
    rises = [Rise(timeline, axis, meter) for meter in METERS if meter in seen or meter in ALWAYS]
    moving = [each for each in rises if each.course.shape != "level" and not each.is_echo()]
    growing = [each for each in moving if not each.excuse]
    answer = _leak(axis, timeline, rivals, growing) or Answer(timeline, loop=axis.loop)
    scale = axis.pace / (answer.loop.pace if answer.loop else 1)
    for rise in rises:
        if rise not in growing:
            answer.reach[rise.meter] = rounded(scale * (rise.course.rate + rise.course.margin))
    if answer.findings:
        return answer
    if not axis.loop and axis.track.seconds < (FEWER_SECONDS if timeline.is_busy else SECONDS):
        return _too_short(axis, timeline, is_level=not growing)
    if timeline.is_python and not (axis.loop or growing) and axis.cpu < IDLE:
        return Answer(timeline, reason="it was idle: watch it while it works", is_short=True)
    if doubt := _why_undecided(growing) or _what_could_hide(axis, rises, must_see):
        wanted = format_time(max(10, 4 * timeline.track.seconds))
        return replace(answer, reason=f"{doubt}: watch a run of {wanted} or more", reach={})
    return replace(answer, verdict="clean", notes=[e.excuse for e in moving if e.excuse][:1])


def _too_short(axis: Axis, timeline: Timeline, *, is_level: bool) -> Answer:
    reason = f"it worked for {format_time(axis.track.seconds)}, and no main loop was found"
    wanted = "watch a run of 10 s or more, or repeat its work in a loop of 16 rounds"
    return Answer(timeline, reason=f"{reason}: {wanted}", is_short=is_level)


def _why_undecided(growing: Sequence[Rise]) -> str | None:
    for rise in growing:
        how = "not steadily" if rise.course.shape == "unclear" else "its holder is not known yet"
        amount = format_amount(rise.amount, unit_of(rise.meter))
        return f"{rise.meter} rose by {amount} in the newer part of the run, but {how}"
    return None


def _what_could_hide(axis: Axis, rises: Sequence[Rise], must_see: float) -> str | None:
    """Noise on an exact meter. What its floor hides is stated with the reach."""
    most, step = (must_see, "round") if axis.loop else (ROUNDS_A_SECOND * must_see, "second")
    for rise in rises:
        row, scale = row_of(rise.meter), 1 if axis.loop else axis.pace
        noise = scale * (rise.course.margin - 8 * rise.floor / axis.steps[-1])
        is_exact = row.unit == "bytes" and not row.coarse and rise.meter != "device"
        if is_exact and rise.course.shape == "level" and noise > most:
            return f"{format_bytes(noise)} {rise.meter} per {step} could hide in this run"
    return None


def _leak(
    axis: Axis, timeline: Timeline, rivals: Sequence[Loop], growing: Sequence[Rise]
) -> Answer | None:
    """One finding for each resource. The first decides whose rounds are the steps."""
    rising = {e.meter: e for e in growing if e.course.shape == "rising" and not e.may_be_plain()}
    mapped, resident = (rising[m].course.rate if m in rising else 0 for m in ("mapped", "resident"))
    if "threads" in rising or resident > mapped / 2:  # their stacks, or the pages that run out
        rising.pop("mapped", None)
    drafts = ranked(Finding(m, rise.course.rate, unit_of(m), 0, 0) for m, rise in rising.items())
    firsts = {(row_of(f.meter).resource, f.unit): f.meter for f in reversed(drafts)}.values()
    if not (found := [rising[draft.meter] for draft in drafts if draft.meter in firsts]):
        return None
    first = found[0]
    if not axis.loop:
        rivals = loops.stretches_with(timeline, first.meter, first.per_second)
    loop = loops.followed(rivals, first.meter) if rivals else None
    is_exact = not (row_of(first.meter).coarse or timeline.is_python)
    if not loop and axis.track.seconds < (FEWER_SECONDS if is_exact else SECONDS):
        return None
    answer = Answer(timeline, "leak", loop=loop)
    for rise in found:
        _add_finding(answer, axis, rise)
    return answer


def _add_finding(answer: Answer, axis: Axis, rise: Rise) -> None:
    meter, course, loop, (kind, holder) = rise.meter, rise.course, answer.loop, rise.cause
    rate = course.rate * axis.pace / loop.pace if loop and axis.loop else rise.per_second
    if loop and not axis.loop:  # to count rounds slows them, so their own readings give the rate
        trend = loops.by_rounds(loop).series(meter).trend()
        rate = trend.slope if trend and trend.slope > 0 else rate / loop.pace
    share = min(0.9, course.margin / course.rate)
    finding = Finding(
        meter,
        rounded(rate),
        unit_of(meter),
        rounded(rate * (1 - share)),
        rounded(rate * (1 + share)),
        per_second=rounded(rise.per_second),
        timed=not loop,
        process=answer.timeline.label,
        holder=holder and holder.name,
        stack=holder.lines if holder else (),
    )
    if kind == "garbage":
        finding = replace(finding, kind="uncollected", peak=rise.series.climb)
    answer.findings.append(finding)
    if holder:
        answer.notes.append(f"{holder.name} is {holder.what}")
    elif kind == "native" and row_of(meter).resource == HOST_MEMORY:
        is_deep = any(search.is_deep for search in answer.timeline.searches)
        answer.notes.append(NOT_HELD if is_deep else NOT_OURS)
    start, end = axis.time_at(course.start), axis.track[-1].time
    low, high = (course.intercept + course.rate * axis.step_at(at) for at in (start, end))
    answer.lines[meter] = start, low, end, high
