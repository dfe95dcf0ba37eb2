"""Gets a job judged by as many probes as it takes: more on idle cores, another after a break."""

import queue
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

from leakmatrix.model.protocol import CHANGING, STREAM_FORMAT, Job, Record
from leakmatrix.model.records import Outcome
from leakmatrix.runners.probing import Place
from leakmatrix.runners.watchdog import Broken

# A probe's job must fit in one argument, so it gets at most so many files, or letters of names.
BATCH, LETTERS = 200, 16_000
_TICK = 0.1  # seconds between two looks for an idle core
_NO_VERDICT = "the probe ended with no verdict on this file"

Blame = Callable[[str, Exception], Outcome]  # a scenario's name and what broke: its outcome


def spread(
    place: Place, job: Job, blame: Blame, idle: threading.Semaphore | None = None
) -> Generator[Record, None, None]:
    """The records of all the probes, as if one had sent them.

    A probe that breaks off costs the file that it was at, which gets an outcome from `blame` and
    no `finished`. A failure that is no file's is raised. `idle` counts the probes that may be
    added, and is not used with a card, whose readings two probes would disturb.
    """
    with place.holding_card() as held:
        probes = _Probes(held, job, blame, (not held.gpu and idle) or threading.Semaphore(0))
        with closing(probes.records()) as records:
            yield from _joined(records, job, probes.cuts)


@dataclass(eq=False)
class _Batch:
    """The files that one probe has yet to finish. It is at the first."""

    files: list[str]
    part: tuple[str, ...] = ()  # as in `Job`
    place: int = 0  # of that part in its file
    left: list[str] = field(default_factory=list)  # the scenarios that it has yet to judge there
    done: int = 0  # and how many it has judged
    start_up: float = 0  # the seconds until it knew them
    since: float = field(default_factory=time.monotonic)  # that moment, or else the file's start
    gave_files: bool = False  # to another probe
    gave_scenarios: bool = False

    def spare(self) -> float:
        """The seconds that a second probe would save, going by the pace so far."""
        pace = (time.monotonic() - self.since) / (self.done + 1)
        return pace * (len(self.left) // 2) - self.start_up

    def later_files(self) -> "_Batch":
        half = len(self.files) // 2
        self.files, theirs, self.gave_files = self.files[:-half], self.files[-half:], True
        return _Batch(theirs)

    def later_scenarios(self) -> "_Batch":
        sizes = accumulate(map(len, self.left[: -1 - len(self.left) // 2 : -1]))
        count = max(1, sum(size < LETTERS for size in sizes))
        self.left, theirs, self.gave_scenarios = self.left[:-count], self.left[-count:], True
        place = self.place + self.done + len(self.left)
        return _Batch(self.files[:1], tuple(theirs), place, theirs, start_up=self.start_up)

    def note(self, record: Record) -> None:
        now = time.monotonic()
        if record.planned:
            self.left = self.left if self.part else list(record.planned)
            self.start_up, self.since = max(self.start_up, now - self.since), now
        elif record.outcome and record.outcome.scenario in self.left:
            self.left.remove(record.outcome.scenario)
            self.done += 1
        elif record.finished:
            self.files, self.left, self.done, self.since = self.files[1:], [], 0, now


class _Probes:
    """A thread for each probe. Each ends its part of a file with one record that has `finished`,
    and if it broke off there, the outcome that says so."""

    def __init__(self, place: Place, job: Job, blame: Blame, idle: threading.Semaphore) -> None:
        self.cuts: Counter[str] = Counter()  # each file has one part more
        self._place, self._job, self._blame, self._idle = place, job, blame, idle
        self._lock = threading.Lock()
        starts = range(0, len(job.files) or 1, BATCH)
        self._waiting = [_Batch(list(job.files[start : start + BATCH])) for start in starts]
        self._running: list[_Batch] = []
        self._failure: BaseException | None = None
        self._inbox: queue.SimpleQueue[tuple[int, Record] | None] = queue.SimpleQueue()

    def records(self) -> Generator[tuple[int, Record], None, None]:
        """Each with the place of its part."""
        workers = self._add_worker()
        try:
            while workers:
                while self._idle.acquire(blocking=False):
                    if not self._add_worker():
                        self._idle.release()
                        break
                    workers += 1
                with suppress(queue.Empty):
                    if item := self._inbox.get(timeout=_TICK):
                        yield item
                    elif workers := workers - 1:
                        self._idle.release()
        except BaseException as error:
            self._failure = error  # which ends the other probes at their next record
            raise
        if self._failure:
            raise self._failure

    def _add_worker(self) -> int:
        """How many were added: none if there is no work for one."""
        if batch := self._take():
            threading.Thread(target=self._work, args=(batch,), daemon=True).start()
        return int(bool(batch))

    def _work(self, batch: _Batch | None) -> None:
        try:
            while batch:
                self._judge(batch)
                batch = self._take()
        except BaseException as error:
            self._failure = self._failure or error
        finally:
            self._inbox.put(None)

    def _take(self) -> _Batch | None:
        """A batch that waits, or else the later half of the one with the most left to do."""
        with self._lock:
            longest = max(self._running, key=lambda b: (len(b.files), b.spare()), default=None)
            if self._failure:
                return None
            if self._waiting:
                batch = self._waiting.pop(0)
            elif longest and len(longest.files) > 1:
                batch = longest.later_files()
            elif longest and longest.spare() > 0:
                batch = longest.later_scenarios()
                self.cuts.update(batch.files)
            else:
                return None
            batch.since = time.monotonic()
            self._running.append(batch)
            return batch

    def _judge(self, batch: _Batch) -> None:
        job = replace(self._job, files=tuple(batch.files), part=batch.part)
        identified, scenario = False, None
        modules: set[str] = set()
        try:
            with closing(self._place.records(job)) as records:
                for record in records:
                    identified = identified or record.identity is not None
                    scenario = record.started or (None if record.outcome else scenario)
                    modules.update(record.modules)
                    if record.finished is None or (identified and record.finished in batch.files):
                        self._pass_on(batch, record, modules)
                    if self._failure or (
                        not batch.files and (batch.gave_files or batch.gave_scenarios)
                    ):
                        return
            if batch.files or not identified:
                raise Broken(_NO_VERDICT if identified else "the probe sent no identity")
        except Exception as error:
            if not (identified and batch.files) or self._place.launcher.fault():
                raise
            with self._lock:
                file, batch.left = batch.files[0], []
            outcome = replace(self._blame(scenario or Path(file).stem, error), file=file)
            self._inbox.put((batch.place, Record(STREAM_FORMAT, outcome=outcome, finished=file)))
        finally:
            with self._lock:
                self._running.remove(batch)
                if rest := batch.files[1:]:
                    self._waiting.append(_Batch(rest))

    def _pass_on(self, batch: _Batch, record: Record, modules: set[str]) -> None:
        with self._lock:
            lost = batch.left if batch.part else []
            batch.note(record)
            is_through = batch.gave_scenarios and batch.files and not batch.left
        if file := record.finished:
            for name in lost:
                outcome = Outcome(name, "error", file=file, reason=CHANGING)
                self._inbox.put((batch.place, Record(STREAM_FORMAT, outcome=outcome)))
            record = replace(record, modules=tuple(modules))
            modules.clear()
        self._inbox.put((batch.place, record))
        if is_through:
            self._pass_on(batch, Record(STREAM_FORMAT, finished=batch.files[0]), modules)


def _joined(
    records: Iterator[tuple[int, Record]], job: Job, cuts: Counter[str]
) -> Iterator[Record]:
    """The outcomes of a file's later parts are held back, to come in the file's own order."""
    outcomes: defaultdict[str, list[tuple[int, Outcome]]] = defaultdict(list)
    ends: defaultdict[str, list[Record]] = defaultdict(list)
    for place, record in records:
        if record.outcome:
            outcomes[record.outcome.file].append((place, record.outcome))
            if not place:
                yield replace(record, finished=None)
        elif not (record.finished or record.end):
            yield record
        if not (file := record.finished):
            continue
        ends[file].append(record)
        if len(ends[file]) <= cuts[file]:
            continue
        found = sorted(outcomes.pop(file, ()), key=lambda pair: pair[0])
        yield from (Record(STREAM_FORMAT, outcome=outcome) for place, outcome in found if place)
        if not (found or job.only or job.pytest_options):
            silent = Outcome(Path(file).stem, "error", file=file, reason=_NO_VERDICT)
            yield Record(STREAM_FORMAT, outcome=silent)
        elif not any(end.outcome for end in ends[file]):
            modules = tuple(sorted({module for end in ends[file] for module in end.modules}))
            yield Record(STREAM_FORMAT, finished=file, modules=modules)
