"""Gets a job judged by as many probes as it takes: more on idle cores, another after a break."""

import itertools
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from leakmatrix.matrix.scenario_names import count_in
from leakmatrix.model.protocol import STREAM_FORMAT, Job, Record
from leakmatrix.model.records import Outcome
from leakmatrix.runners.probing import Place
from leakmatrix.runners.watchdog import Broken

BATCH = 200  # files for one probe, whose job must fit in one argument
SUITE_SIZE = 50  # tests, in a suite that only a probe can list
_TICK = 0.2  # seconds between two looks for an idle core
_NO_VERDICT = "the probe ended with no verdict on this file"

Part = tuple[int, int]
Blame = Callable[[str, Exception], Outcome]  # a scenario's name and what broke: its outcome
WHOLE: Part = (0, 1)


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
            yield from _joined(records, job)


def size_of(file: str, job: Job) -> int:
    """A guess at how many scenarios a file has. A wrong one costs only time."""
    if job.scenario:
        return 1
    if suite := job.suites.get(file):
        return 1 if suite.failure else len(job.only) or SUITE_SIZE
    names = job.tests.get(file, ("",))
    return len(names) if all(names) else count_in(Path(file))


@dataclass(eq=False)
class _Batch:
    """The files that one probe has yet to finish. It is at the first."""

    files: list[str]
    part: Part
    shortened: bool = False  # another probe took its last files


class _Probes:
    """A thread for each probe. Each ends its part of a file with one record that has `finished`,
    and if it broke off there, the outcome that says so."""

    def __init__(self, place: Place, job: Job, blame: Blame, idle: threading.Semaphore) -> None:
        self._place, self._job, self._blame, self._idle = place, job, blame, idle
        self._lock = threading.Lock()
        self._waiting: list[_Batch] = []
        self._running: list[_Batch] = []
        self._failure: BaseException | None = None
        self._inbox: queue.SimpleQueue[tuple[Part, Record] | None] = queue.SimpleQueue()

    def records(self) -> Generator[tuple[Part, Record], None, None]:
        sizes = {file: size_of(file, self._job) for file in self._job.files}
        workers = 1
        while workers < sum(sizes.values()) and self._idle.acquire(blocking=False):
            workers += 1
        self._waiting = _batches(sizes, workers)
        for _ in range(workers):
            threading.Thread(target=self._work, daemon=True).start()
        try:
            while workers:
                if self._has_work() and self._idle.acquire(blocking=False):
                    workers += 1
                    threading.Thread(target=self._work, daemon=True).start()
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

    def _has_work(self) -> bool:
        with self._lock:
            more = self._waiting or any(len(batch.files) > 1 for batch in self._running)
            return bool(more) and not self._failure

    def _work(self) -> None:
        try:
            while not self._failure and (batch := self._take()):
                self._judge(batch)
        except BaseException as error:
            self._failure = self._failure or error
        finally:
            self._inbox.put(None)

    def _take(self) -> _Batch | None:
        """A batch that waits, or else the later half of the longest one that runs."""
        with self._lock:
            longest = max(self._running, key=lambda batch: len(batch.files), default=None)
            if self._waiting:
                batch = self._waiting.pop(0)
            elif longest and (half := len(longest.files) // 2):
                batch = _Batch(longest.files[-half:], longest.part)
                del longest.files[-half:]
                longest.shortened = True
            else:
                return None
            self._running.append(batch)
            return batch

    def _judge(self, batch: _Batch) -> None:
        job = replace(self._job, files=tuple(batch.files), part=batch.part)
        identified, scenario = False, None
        modules: tuple[str, ...] = ()
        try:
            with closing(self._place.records(job)) as records:
                for record in records:
                    identified = identified or record.identity is not None
                    scenario = record.started or (None if record.outcome else scenario)
                    modules += record.modules
                    if record.finished is None:
                        self._inbox.put((batch.part, record))
                    elif identified and record.finished in batch.files:
                        with self._lock:
                            batch.files.remove(record.finished)
                        self._inbox.put((batch.part, replace(record, modules=modules)))
                        modules = ()
                    if self._failure or (batch.shortened and not batch.files):
                        return
            if batch.files or not identified:
                raise Broken(_NO_VERDICT if identified else "the probe sent no identity")
        except Exception as error:
            if not (identified and batch.files) or self._place.launcher.fault():
                raise
            file = batch.files[0]
            outcome = replace(self._blame(scenario or Path(file).stem, error), file=file)
            self._inbox.put((batch.part, Record(STREAM_FORMAT, outcome=outcome, finished=file)))
        finally:
            with self._lock:
                self._running.remove(batch)
                if rest := batch.files[1:]:
                    self._waiting.append(_Batch(rest, batch.part))


def _joined(records: Iterator[tuple[Part, Record]], job: Job) -> Iterator[Record]:
    """The outcomes of a file in parts are held back, to come in the file's own order."""
    outcomes: defaultdict[str, dict[Part, list[Outcome]]] = defaultdict(dict)
    ends: defaultdict[str, list[Record]] = defaultdict(list)
    for part, record in records:
        if record.outcome:
            outcomes[record.outcome.file].setdefault(part, []).append(record.outcome)
            if part == WHOLE:
                yield replace(record, finished=None)
        elif not (record.finished or record.end):
            yield record
        if not (file := record.finished):
            continue
        ends[file].append(record)
        if len(ends[file]) < part[1]:
            continue
        parts = outcomes.pop(file, {})
        for outcome in _interleave([parts[each] for each in sorted(parts) if each != WHOLE]):
            yield Record(STREAM_FORMAT, outcome=outcome)
        if not (parts or job.only or job.pytest_options):
            silent = Outcome(Path(file).stem, "error", file=file, reason=_NO_VERDICT)
            yield Record(STREAM_FORMAT, outcome=silent)
        elif not any(end.outcome for end in ends[file]):
            modules = tuple(sorted({module for end in ends[file] for module in end.modules}))
            yield Record(STREAM_FORMAT, finished=file, modules=modules)


def _batches(sizes: dict[str, int], workers: int) -> list[_Batch]:
    """A file with more than half of one worker's share is cut into parts."""
    share = sum(sizes.values()) / workers
    by_part: defaultdict[Part, list[str]] = defaultdict(list)
    for file, size in sizes.items():
        count = min(size, workers) if size > share / 2 else 1
        for index in range(count):
            by_part[index, count].append(file)
    return [
        _Batch(files[start : start + BATCH], part)
        for part, files in sorted(by_part.items(), key=lambda pair: pair[0] == WHOLE)
        for start in range(0, len(files), BATCH)
    ] or [_Batch([], WHOLE)]


def _interleave(parts: list[list[Outcome]]) -> list[Outcome]:
    """One outcome from each part in turn. A file that fails to import says so in every part."""
    found: dict[str, Outcome] = {}
    for outcome in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*parts))):
        first = found.get(outcome.scenario)
        if first is None or outcome.verdict == "leak" or first.verdict in ("clean", "skipped"):
            found[outcome.scenario] = outcome
    return list(found.values())
