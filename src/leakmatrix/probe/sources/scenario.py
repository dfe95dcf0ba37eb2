"""A real process as the sampler's source."""

from __future__ import annotations

import time
from collections.abc import Collection

from leakmatrix.model.meters import Meter, Reading
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.marks import Marks
from leakmatrix.probe.process.subject import Failed, OutOfResources, Subject
from leakmatrix.probe.process.tree import read_proc
from leakmatrix.probe.verdict.judgement import Stop
from leakmatrix.probe.verdict.source import Container, Disturbed, Exhausted


def _time_in_queue(*pids: int | str) -> float:
    lines = (read_proc(pid, "schedstat").split() for pid in pids)
    return sum(int(fields[1]) for fields in lines if fields) / 1e9


class LiveSource:
    """Gives the sampler a real process, and stops it short of every limit."""

    def __init__(self, subject: Subject, lab: Lab, blind: Collection[Meter]) -> None:
        self._subject, self._lab, self._blind = subject, lab, blind
        self._first: Reading = {}
        self.own_heap = 0
        self.found_garbage: bool | None = None
        self._emptied = self._empties = False
        self.marks = lab.meters.reader(Marks)
        self._is_as_written = True  # only so long do its peaks count
        self._spent = 0.0
        self._took = [0.0] * 4  # by the latest advances

    def clock(self) -> float:
        """Waiting for a core does not count, so that a busy machine looks just as far ahead."""
        return self._spent

    def advance(self, *counts: int) -> Reading:
        subject = self._subject
        started, queued = time.monotonic(), _time_in_queue("self", subject.pid)
        try:
            if self._empties and counts[0]:
                subject.order(counts[0])
                subject.release_bounded()
                counts = counts[1:]
            if self._is_as_written and counts[0]:
                with self.marks.around(subject, counts[0]):
                    subject.order(counts[0])
                counts = counts[1:]
            if counts:
                subject.order(*counts)
        except OutOfResources as failure:
            raise Exhausted(str(failure)) from failure
        except Failed as failure:
            if self._emptied:
                raise Disturbed(str(failure)) from failure
            raise
        self.own_heap, self.found_garbage = subject.own_heap, subject.found_garbage
        waited, took = _time_in_queue("self", subject.pid) - queued, time.monotonic() - started
        busy = time.process_time()
        reading = self._read()
        if self._is_as_written and counts[-1:] == (0,):
            self.marks.note(reading)
        self._spent += max(took / 20, took - waited) + time.process_time() - busy
        self._took = [*self._took[1:], time.monotonic() - started]
        return reading

    def pause(self, seconds: float) -> Reading:
        try:
            self._subject.idle(seconds)
        except OutOfResources as failure:
            raise Exhausted(str(failure)) from failure
        return self.advance(0)

    def start_up(self) -> float:
        """The seconds that the process has taken so far, but for waiting for a core."""
        subject = self._subject
        return time.monotonic() - subject.started - _time_in_queue(subject.pid)

    def _read(self) -> Reading:
        read = self._lab.meters.read()
        reading = {meter: value for meter, value in read.items() if meter not in self._blind}
        self._first = {**reading, **self._first}
        return reading

    def unfreeze(self) -> None:
        self._is_as_written = False
        self._subject.unfreeze()

    def filling(self) -> list[Container]:
        return [Container(**each) for each in self._subject.bounded()]

    def empty(self) -> None:
        self._emptied, self._is_as_written = True, False
        self._subject.release_bounded()

    def keep_empty(self) -> None:
        self._empties = True

    def must_stop(self, reading: Reading, rise: Reading) -> Stop | None:
        subject = self._subject
        if self._lab.meters.near_limit(self._first, reading, rise):
            return "limit"
        usual = sorted(self._took)[-2]  # the slowest may have compiled, which does not recur
        late = time.monotonic() + 3 * usual > subject.started + 0.9 * subject.timeout
        return "time" if late else None
