"""What one process's samples show along one axis: the rounds of a loop, or time."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field, replace
from typing import Literal

from leakmatrix.model.meters import HOST_MEMORY, KIB, METERS, MIB, Floor, Meter, row_of, unit_of
from leakmatrix.model.records import Finding
from leakmatrix.model.units import format_amount, format_bytes, format_time
from leakmatrix.probe.verdict import loops
from leakmatrix.probe.verdict.course import Course, course_of
from leakmatrix.probe.verdict.findings import ranked, rounded
from leakmatrix.probe.verdict.holding import Cause, cause_of
from leakmatrix.probe.verdict.loops import FEWEST_ROUNDS, Axis
from leakmatrix.probe.verdict.timeline import Loop, Timeline

ALWAYS = ("threads", "fds", "resident")
FEWEST_SAMPLES = 12
# With no loop, the seconds that make a verdict. Less will do for an exact meter of native code.
SECONDS, FEWER_SECONDS = 2.0, 0.5
LEAST_IN_PYTHON = 64 * KIB  # the lines that wait in the buffer of stdout take less
WARMING = 1 / 200  # of the size of a process's code, for what its libraries go on caching
LEAST_COUNT = 4.5
IDLE = 0.01  # seconds of computing in all
LARGE_CLIMB = 64 * MIB
ECHO = 3  # times the heap's growth may show on a coarse meter
# A list of numbers is meant while it stays this small: in a round, and in a second or in all.
PLAIN_ROUND, PLAIN_SECOND, PLAIN_TOTAL, ONE_NUMBER = KIB, 256 * KIB, 8 * MIB, 64


@dataclass
class Judged:
    timeline: Timeline
    verdict: Literal["clean", "leak", "inconclusive"] = "inconclusive"
    reason: str = ""
    is_short: bool = False  # and shows no growth so far
    loop: Loop | None = None  # whose rounds are the steps; else a step is a second
    findings: list[Finding] = field(default_factory=list)
    reach: dict[Meter, float] = field(default_factory=dict)
    lines: dict[Meter, tuple[float, float, float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    excused: bool = False  # memory grows, and is meant to


def floor_of(timeline: Timeline, meter: Meter) -> Floor:
    row = row_of(meter)
    if row.unit == "count":
        return Floor(LEAST_COUNT)
    if row.coarse:
        level = timeline.track[-1].reading.get("resident", 0)
        return Floor(row_of("resident").floor.total + level / 100)
    if meter == "heap" and timeline.is_python:
        return Floor(max(LEAST_IN_PYTHON, WARMING * timeline.code))
    return Floor(row.floor.total)


class Look:
    def __init__(self, timeline: Timeline, axis: Axis, lasting: list[Loop]) -> None:
        self._timeline, self._axis, self._lasting = timeline, axis, lasting
        self._judged = Judged(timeline, loop=axis.loop)
        self._seconds = axis.track.seconds

    def judge(self, must_see: float) -> Judged:
        axis, judged = self._axis, self._judged
        if not axis.loop and len(axis.track) < FEWEST_SAMPLES:
            return self._too_short(is_level=True)
        seen = {meter for sample in axis.track for meter in sample.reading}
        courses = {m: self._course(m) for m in METERS if m in seen or m in ALWAYS}
        growing = {
            m: c for m, c in courses.items() if c.shape != "level" and not self._is_echo(m, c)
        }
        causes = {m: cause_of(self._timeline, axis, m, course) for m, course in growing.items()}
        growing = {m: c for m, c in growing.items() if not self._is_meant(m, c, causes[m])}
        rising = {meter: course for meter, course in growing.items() if course.shape == "rising"}
        if rising:
            self._find(rising, causes)
        if judged.findings:
            judged.verdict = "leak"
        elif not axis.loop and self._seconds < (1 if self._timeline.is_busy else SECONDS):
            return self._too_short(is_level=not growing)
        elif growing:
            meter, course = next(iter(growing.items()))
            amount = format_amount(self._rise(course), unit_of(meter))
            judged.reason = judged.reason or self._watch_longer(
                f"{meter} rose by {amount} in the newer half of the run, but not steadily"
            )
            return judged
        scale = self._steps_per_round(judged.loop) if judged.loop else 1000
        for meter, course in courses.items():
            if meter not in growing:
                judged.reach[meter] = rounded(scale * (course.margin + course.rate))
        if judged.verdict != "leak":
            self._conclude({m: c for m, c in courses.items() if c.shape == "level"}, must_see)
        return judged

    def _course(self, meter: Meter) -> Course:
        series, floor = self._axis.series(meter), floor_of(self._timeline, meter)
        return course_of(series, floor, self._seconds, by_rounds=bool(self._axis.loop))

    def _rise(self, course: Course) -> float:
        return course.rate * (self._axis.steps[-1] - course.start)

    def _per_second(self, course: Course) -> float:
        seconds = self._axis.track[-1].time - self._axis.time_at(course.start)
        lost = self._axis.track[-1].lost - next(
            each.lost for each, at in zip(self._axis.track, self._axis.steps) if at >= course.start
        )
        return self._rise(course) / max(seconds - lost, seconds / 10, 1e-6)

    def _is_echo(self, meter: Meter, course: Course) -> bool:
        """Whether a coarse meter shows nothing that the heap meter has not accounted for."""
        heap = self._axis.series("heap").between(course.start)
        if not row_of(meter).coarse or not any(heap.values):
            return meter == "mapped" and course.shape == "unclear"
        rise, resident = self._rise(course), self._axis.series("resident").between(course.start)
        if course.shape == "unclear" and (meter == "mapped" or rise < resident.values[-1] / 4):
            return True
        if rise <= ECHO * heap.grown:
            return True
        # In native code this may as well be a pool of its own, which no agent can look into.
        untouched = max(heap.values) - resident.values[0]
        if (
            is_filling := meter == "resident"
            and self._timeline.is_python
            and rise <= 1.5 * untouched
        ):
            rate = format_bytes(self._per_second(course))
            self._judged.notes.append(
                f"it fills memory that it allocated earlier, at {rate} a second"
            )
            self._judged.excused = True
        return is_filling

    def _is_meant(self, meter: Meter, course: Course, cause: Cause) -> bool:
        """Growth that the program asks for, or that ends by itself. A note tells of it."""
        holder, timeline, per_second = cause.holder, self._timeline, self._per_second(course)
        pile = course.rate * self._axis.steps[-1]
        if cause.kind == "garbage":
            note = f"{format_bytes(pile)} of garbage waits for Python's collector"
            is_meant = pile < (row_of(meter).waiting or math.inf)
        elif holder and holder.bound and cause.items:
            full, room = holder.bound * per_second / cause.items, timeline.room(meter)
            amount = format_amount(full, unit_of(meter))
            note = f"{holder.name} is still filling, up to {holder.bound:,} items or about {amount}"
            is_meant = not room or full - pile < room.left
        elif holder and cause.kind == "plain":
            note = f"{holder.name}, {holder.what}, grows by {format_bytes(per_second)} a second"
            note += ", which seems intended"
            each = holder.size / max(1, holder.items)
            is_over = timeline.is_over and (pile <= PLAIN_TOTAL or each <= ONE_NUMBER)
            is_meant = each <= PLAIN_ROUND and (per_second <= PLAIN_SECOND or is_over)
        else:
            return False
        if is_meant and not self._judged.excused:
            self._judged.notes.append(note)
            self._judged.excused = True
        return is_meant

    def _find(self, rising: dict[Meter, Course], causes: dict[Meter, Cause]) -> None:
        """One finding for each resource. The first decides whose rounds are the steps."""
        judged, axis = self._judged, self._axis
        drafts = ranked(Finding(m, c.rate, unit_of(m), 0, 0) for m, c in rising.items())
        groups = {(row_of(f.meter).resource, f.unit): f.meter for f in reversed(drafts)}
        meters = [f.meter for f in drafts if f.meter in groups.values()]
        judged.loop = self._main_loop(meters[0], rising[meters[0]], causes[meters[0]])
        for meter in meters:
            course, cause = rising[meter], causes[meter]
            is_exact = not (row_of(meter).coarse or self._timeline.is_python)
            if not judged.loop and self._seconds < (FEWER_SECONDS if is_exact else SECONDS):
                continue
            per_second = self._per_second(course)
            if cause.kind == "unknown" and self._could_be_plain(meter, course, per_second):
                what = f"{meter} grew by {format_bytes(per_second)} a second"
                judged.reason = self._watch_longer(f"{what}, and its holder is not known yet")
                continue
            rate, margin = per_second, per_second * course.margin / course.rate
            if judged.loop and axis.loop:
                scale = self._steps_per_round(judged.loop)
                rate, margin = scale * course.rate, scale * course.margin
            elif judged.loop and (trend := loops.by_rounds(judged.loop).series(meter).trend()):
                rate, margin = trend.slope, min(trend.margin, trend.slope / 2)
            if rate > 0:
                judged.findings.append(self._finding(meter, rate, margin, per_second, cause))
                self._draw(meter, course)
        if not judged.findings:
            judged.loop = axis.loop

    def _could_be_plain(self, meter: Meter, course: Course, per_second: float) -> bool:
        is_small = course.rate <= PLAIN_ROUND if self._axis.loop else per_second <= PLAIN_SECOND
        return meter == "heap" and self._timeline.is_python and is_small

    def _finding(
        self, meter: Meter, rate: float, margin: float, per_second: float, cause: Cause
    ) -> Finding:
        low, high = rounded(max(rate - margin, rate / 10)), rounded(rate + margin)
        holder, timeline = cause.holder, self._timeline
        finding = Finding(meter, rounded(rate), unit_of(meter), low, high)
        finding = replace(finding, per_second=rounded(per_second), timed=not self._judged.loop)
        finding = replace(finding, process=timeline.label)
        if cause.kind == "garbage":
            series = self._axis.series(meter)
            return replace(finding, kind="uncollected", peak=series.climb)
        if holder:
            if (note := f"{holder.name} is {holder.what}") not in self._judged.notes:
                self._judged.notes.append(note)
            return replace(finding, holder=holder.name, stack=holder.lines)
        if cause.kind == "native" and row_of(meter).resource == HOST_MEMORY:
            self._judged.notes.append(
                "no variable was found to hold it: suspect native code, or a lost reference"
            )
        return finding

    def _draw(self, meter: Meter, course: Course) -> None:
        axis, trend = self._axis, course.trend
        assert trend
        start, end = axis.time_at(course.start), axis.track[-1].time
        low, high = (trend.intercept + trend.slope * axis.step_at(at) for at in (start, end))
        self._judged.lines[meter] = start, low, end, high

    def _main_loop(self, meter: Meter, course: Course, cause: Cause) -> Loop | None:
        if self._axis.loop:
            usable = [loop for loop in self._lasting if len(loop.track) >= 3]
            return loops.followed(usable, meter, cause.items)
        # Rounds were counted only now and then. A stretch with this growth gives its rate.
        usable, per_second = [], self._per_second(course)
        for loop in self._timeline.loops.values() if self._timeline.is_busy else ():
            trend = loops.by_rounds(loop).series(meter).trend()
            if trend and len(loop.track) >= FEWEST_ROUNDS and trend.slope > 3 * trend.scatter:
                usable += [loop] * (1 / 12 < trend.slope * loop.pace / per_second < 3)
        if not usable:
            return None
        best = max(usable, key=lambda loop: (-loop.kind, loop.track.seconds)).track
        beside = [
            e
            for e in usable
            if e.track[0].time <= best[-1].time and best[0].time <= e.track[-1].time
        ]
        return loops.followed(beside, meter)

    def _steps_per_round(self, loop: Loop) -> float:
        """Of the axis, for each round of this loop."""
        axis = self._axis
        if loop is axis.loop:
            return 1
        if not axis.loop:
            return 1000 / loop.pace
        start = max(loop.track[0].time, axis.track[0].time)
        end = min(loop.track[-1].time, axis.track[-1].time)
        rounds = loop.rounds_at(end) - loop.rounds_at(start)
        steps = axis.step_at(end) - axis.step_at(start)
        return steps / rounds if rounds > 0 and steps > 0 else axis.loop.pace / loop.pace

    def _conclude(self, level: dict[Meter, Course], must_see: float) -> None:
        judged, step = self._judged, "round" if self._judged.loop else "second"
        timeline, track = self._timeline, self._axis.track
        if timeline.is_python and not judged.loop and track[-1].cpu - track[0].cpu < IDLE:
            judged.reason, judged.is_short = "it was idle: watch it while it works", True
            return
        if not (judged.loop or self._has_settled()):
            return
        for meter in level:
            row = row_of(meter)
            is_exact = row.unit == "bytes" and not row.coarse and meter != "device"
            # The floor is no noise, and is stated with the reach. A second holds many rounds.
            floor = 8 * floor_of(timeline, meter).total / self._axis.steps[-1]
            most = must_see + floor if judged.loop else 8 * must_see + 1000 * floor
            if is_exact and (reach := judged.reach[meter]) > most:
                hidden = f"{format_bytes(reach)} {meter} per {step} could hide in this run"
                judged.reason = self._watch_longer(hidden, min(100, 2 * reach / most))
                return
        judged.verdict = "clean"

    def _has_settled(self) -> bool:
        """With no rounds to go by, level memory counts once it has lasted as long as its climb."""
        track, resident = self._axis.track, self._axis.series("resident")
        top = statistics.median_low(resident.between(3 / 4 * resident.steps[-1]).values)
        climb = top - resident.values[0]
        reached = next(s.time for s in track if s.reading.get("resident", 0) >= top - climb / 20)
        if climb < LARGE_CLIMB or reached - track[0].time < self._seconds / 2:
            return True
        rose = f"resident memory rose by {format_bytes(climb)} in {format_time(reached)}"
        if self._timeline.is_over:
            self._judged.notes.append(f"{rose}, and then stayed level")
        else:
            self._judged.reason = self._watch_longer(f"{rose}, and has only just levelled off", 2)
        return self._timeline.is_over

    def _too_short(self, *, is_level: bool) -> Judged:
        reason = f"it worked for {format_time(self._seconds)}, and no main loop was found"
        wanted = "watch a run of 10 s or more, or repeat its work in a loop of 16 rounds"
        return Judged(self._timeline, reason=f"{reason}: {wanted}", is_short=is_level)

    def _watch_longer(self, why: str, times: float = 4) -> str:
        seconds = max(10, times * self._timeline.track.seconds)
        return f"{why}: watch a run of {format_time(seconds)} or more"
