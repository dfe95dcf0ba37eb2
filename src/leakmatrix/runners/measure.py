"""Builds one cell and measures it. Whatever goes wrong ends up in its result."""

import os
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from leakmatrix import console
from leakmatrix.cache import cache_dir
from leakmatrix.environments.store import private_digest
from leakmatrix.errors import BuildError, LeakmatrixError, Unavailable, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.model.names import selects
from leakmatrix.model.protocol import Job, Record
from leakmatrix.model.records import Identity, Outcome, Proof, Verdict
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.runners import files
from leakmatrix.runners.base import Runner, in_cell
from leakmatrix.runners.portable import Portable
from leakmatrix.runners.probing import Place, Status, silent
from leakmatrix.runners.resolved import resolved
from leakmatrix.runners.spread import spread
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.runners.watchdog import Broken

EMPTY = "there is no scenario file here: a `*.py` whose name does not start with `_`"
UNFINISHED = "the run was stopped before it finished this cell: run it again to resume"
NONE_SELECTED = Outcome(WHOLE_CELL, "not-run", reason="none of its scenarios was selected")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to ask of a cell's probes, beside the cell's own settings."""

    quick: bool = False
    controls: bool = True
    known: tuple[tuple[str, dict[str, float]], ...] = ()  # leaks that need no second look
    scenarios: Mapping[str, Collection[str]] | None = None  # only these, by `Outcome.file`
    checkout: str | None = None  # this and the next as in `Job`
    changed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def applied_to(self, job: Job) -> Job:
        names = sorted({name for names in (self.scenarios or {}).values() for name in names})
        return replace(
            job,
            quick=self.quick or job.quick,
            controls=self.controls,
            known=self.known,
            only=tuple(names) or job.only,
            checkout=self.checkout,
            changed=dict(self.changed),
        )


@dataclass(frozen=True, kw_only=True)
class Resume:
    """What lets a measurement be stopped and taken up again."""

    earlier: CellResult | None = None  # of a run that did not finish
    save: Callable[[CellResult], object] = lambda result: None  # called after each finished file


def measure(
    cell: Cell,
    runner: Runner,
    *,
    base: Path,
    status: Status = silent,
    options: Options | None = None,
    resume: Resume | None = None,
    idle: threading.Semaphore | None = None,
) -> CellResult:
    """Build `cell` and judge its scenarios. Paths in the result are relative to `base`.

    `idle` counts the further probes that the machine can take.
    """
    options = options or Options()
    measurement = _Measurement(cell, runner, base, status, resume or Resume())
    try:
        digests = files.digests([*cell.scenarios, *cell.tests])
    except OSError as error:  # a folder that cannot be listed may hold a scenario that leaks
        measurement.fault = measurement.failure(WHOLE_CELL, error)
        return measurement.result()
    # A build may read anything, so we cannot know that a suite has not changed.
    digests |= {suite.path: uuid.uuid4().hex for suite in cell.suites}
    if (wanted := options.scenarios) is not None:
        digests = {f: d for f, d in digests.items() if measurement.portable.file(f) in wanted}
    if digests:
        measurement.run(digests, options, idle)
    else:
        measurement.fault = Outcome(WHOLE_CELL, "error", reason=EMPTY)
    return measurement.result()


def identify(cell: Cell, runner: Runner, status: Status) -> CellResult:
    """Build `cell` and get only its identity and proofs. Any outcome is a fault."""
    measurement = _Measurement(
        replace(cell, scenarios=(), tests={}, suites=()), runner, Path.cwd(), status, Resume()
    )
    measurement.run({}, Options(), None)
    return measurement.result()


def _asked_for(outcomes: dict[str, Outcome], only: Collection[str]) -> dict[str, Outcome]:
    """Without the errors of files that could not be loaded, if they cannot hold what was named."""
    named = {name: o for name, o in outcomes.items() if any(selects(p, name) for p in only)}
    if not only or any("*" in p or not any(selects(p, name) for name in named) for p in only):
        return outcomes
    files = {outcome.file for outcome in named.values()}
    # Two scenarios of one name give an error that is named after both.
    twins = tuple(f"{name} (" for name in named)
    return {n: o for n, o in outcomes.items() if o.file in files or n.startswith(twins)}


class _Measurement:
    def __init__(
        self, cell: Cell, runner: Runner, base: Path, status: Status, resume: Resume
    ) -> None:
        self.cell, self.runner, self.base = cell, runner, base
        self.status, self.resume = status, resume
        self.portable = Portable(cell, base, runner.root)
        self.place: Place | None = None
        self.started = time.time_ns()
        self.date: datetime | None = None  # set while all that is known comes from `earlier`
        self.identity: Identity | None = None
        self.proofs: tuple[Proof, ...] = ()
        self.outcomes: dict[Path, list[Outcome]] = {}  # every file to be judged, in order
        self.digests: dict[Path, str] = {}  # of all that is known beforehand to bear on a file
        self.inputs: dict[str, str] = {}
        self.imports: dict[str, tuple[str, ...]] = {}
        self.fault: Outcome | None = Outcome(WHOLE_CELL, "error", reason=UNFINISHED)
        self.unsaved: Exception | None = None

    def run(
        self, digests: dict[Path, str], options: Options, idle: threading.Semaphore | None
    ) -> None:
        try:
            place = in_cell(self.cell, self.runner, self.status)
            location = place.environment.location
            self.portable = Portable(self.cell, self.base, self.runner.root, location)
            with place.holding_card() as self.place:
                job = options.applied_to(place.job)
                setting = [
                    self.runner.name,
                    place.environment.digest,
                    toolkit().name,
                    replace(job, suites={}),
                    private_digest(sorted(place.variables.items())),  # they may hold secrets
                    self.place.gpu and (self.place.gpu.name, self.place.gpu.driver),
                ]
                self.digests = {file: files.digest([*setting, d]) for file, d in digests.items()}
                self.outcomes = {file: [] for file in digests}
                if options.scenarios is None:
                    self.blame_empty_folders()
                self.judge(self.place, replace(job, files=self.take_up()), idle)
            self.fault = None
        except Exception as error:  # whatever else it is, it costs this cell alone
            if isinstance(error, UsageError) or error is self.unsaved:
                raise
            self.fault = self.failure(WHOLE_CELL, error)

    def blame_empty_folders(self) -> None:
        for entry in self.cell.scenarios:
            if entry.is_dir() and not any(entry in file.parents for file in self.digests):
                name = f"{self.portable.file(entry)}/"
                self.outcomes[entry] = [Outcome(name, "error", reason=EMPTY)]

    def take_up(self) -> tuple[str, ...]:
        """Keep what the stopped run finished and nothing has changed since. Gives the rest."""
        if earlier := self.resume.earlier:
            for file in self.digests:
                name = self.portable.file(file)
                imports = earlier.imports.get(name, ())
                if earlier.inputs.get(name) == self.digest(file, imports):
                    self.outcomes[file] = [o for o in earlier.outcomes if o.file == name]
                    self.inputs[name], self.imports[name] = earlier.inputs[name], imports
        if earlier and self.inputs:
            self.identity, self.proofs, self.date = earlier.identity, earlier.proofs, earlier.date
            done = f"{len(self.inputs)} of {len(self.digests)} files are done"
            console.say(f"{self.cell.axes.id}: resuming: {done}")
        return tuple(str(f) for f in self.digests if self.portable.file(f) not in self.inputs)

    def digest(self, file: Path, imports: tuple[str, ...]) -> str:
        modules = (Path(os.path.normpath(self.base / name)) for name in imports)
        return files.digest([self.digests[file], *map(files.contents, modules)])

    def judge(self, place: Place, job: Job, idle: threading.Semaphore | None) -> None:
        if self.identity and not job.files:
            return
        self.date = None
        with closing(spread(place, job, self.failure, idle)) as records:
            for record in records:
                self.keep(record)
                if record.finished:
                    self.finish(Path(record.finished), record.modules, place)

    def keep(self, record: Record) -> None:
        text = self.portable.text
        if identity := record.identity:
            self.identity = replace(identity, mismatches=tuple(map(text, identity.mismatches)))
        if record.proofs:
            self.proofs = tuple(replace(p, detail=text(p.detail)) for p in record.proofs)
        if record.started:
            self.status(record.started)
        if record.outcome and (file := Path(record.outcome.file)) in self.outcomes:
            self.outcomes[file].append(record.outcome.reworded(self.portable.text))

    def finish(self, file: Path, imported: tuple[str, ...], place: Place) -> None:
        covered = (file, cache_dir(""), Path(place.environment.location))  # by the file's digest
        modules = [m for m in map(Path, imported) if not any(map(m.is_relative_to, covered))]
        # Of a file that was edited meanwhile, we cannot tell which text was measured.
        if str(file) in place.job.suites:  # it was built from a copy
            self.inputs[self.portable.file(file)] = self.digests[file]
        elif not any(files.changed_since(each, self.started) for each in (file, *modules)):
            name = self.portable.file(file)
            self.imports[name] = tuple(map(self.portable.file, modules))
            self.inputs[name] = self.digest(file, self.imports[name])
        try:
            self.resume.save(self.result())
        except Exception as error:  # a full disk is no fault of this cell, and ends the run
            self.unsaved = error
            raise

    def failure(self, scenario: str, error: Exception) -> Outcome:
        self.runner.watchdog.check()  # what a stop has broken is nobody's error
        # A dead engine can look like a machine that lacks something, and `not-run` would pass.
        fault = self.runner.fault()
        verdict: Verdict = "not-run" if isinstance(error, Unavailable) and not fault else "error"
        reason = f"{fault}: {error}" if fault else str(error)
        log = error.log if isinstance(error, BuildError | Broken) else ""
        if not isinstance(error, LeakmatrixError | OSError):
            log = "".join(traceback.format_exception(error))
        outcome = Outcome(scenario=scenario, verdict=verdict, reason=reason, log=log)
        return outcome.reworded(self.portable.text)

    def whereabouts(self) -> str:
        if self.place is None:
            return ""
        access = self.place.gpu and self.runner.gpu_access
        return f"{self.place.origin}; ran {self.runner.place}" + (
            f", GPU through {access}" if access else ""
        )

    def result(self) -> CellResult:
        outcomes: dict[str, Outcome] = {}
        for file, found in self.outcomes.items():
            name = self.portable.file(file)
            for outcome in found:
                if first := outcomes.get(outcome.scenario):  # one would hide the other
                    reason = f"{first.file} has a scenario of the same name: rename one"
                    outcome = Outcome(f"{outcome.scenario} ({name})", "error", reason=reason)
                outcomes[outcome.scenario] = replace(outcome, file=name)
        outcomes = _asked_for(outcomes, self.cell.only)
        if self.fault:
            outcomes[WHOLE_CELL] = self.fault
        elif self.digests and not outcomes:
            outcomes[WHOLE_CELL] = NONE_SELECTED
        installed = self.place.environment.installed if self.place else ()
        return CellResult(
            cell=self.cell.axes,
            date=self.date or datetime.now(UTC),
            outcomes=tuple(outcomes.values()),
            identity=self.identity,
            proofs=self.proofs,
            environment=self.whereabouts(),
            resolved=resolved(self.cell, installed, self.identity or Identity()),
            inputs=dict(self.inputs),
            imports={name: found for name, found in self.imports.items() if found},
        )
