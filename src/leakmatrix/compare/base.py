"""The base's side of a comparison. Each look at it is measured once, and then kept."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from leakmatrix import console
from leakmatrix.compare import kept
from leakmatrix.compare.cells import Checkout, as_built_before, own_packages
from leakmatrix.compare.difference import SMALL, evidence
from leakmatrix.compare.sources import native_tests
from leakmatrix.environments import commits, lockfile, store
from leakmatrix.errors import BuildError, LeakmatrixError, UsageError
from leakmatrix.git import Repository
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.model.names import selects
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.runners import files
from leakmatrix.runners.measure import Options

Measure = Callable[[Cell, Path, Options], CellResult]
Wanted = tuple[Path, str | None]  # a file, and one of its scenarios or all


class Ground(NamedTuple):
    """What both sides stand on."""

    runner: str
    existing: str | None  # the digest of an image or environment that was already there


def first_look(quick: bool) -> Options:
    """A quick look only suspects. The comparison chooses which suspects get the full verdict."""
    return Options(quick=quick, controls=False, known=(("*", {}),) if quick else ())


def further_look(expects_small: bool) -> Options:
    return Options(controls=False, known=(("*", SMALL),) if expects_small else ())


def outcome_for(wanted: Outcome, found: Sequence[Outcome]) -> Outcome:
    """A look that gave no outcome for a scenario counts as its error."""
    if same := next((each for each in found if each.scenario == wanted.scenario), None):
        return same
    why = next((each for each in found if each.reason), Outcome("", "error", reason="no result"))
    return Outcome(wanted.scenario, "error", file=wanted.file, reason=why.reason, log=why.log)


@dataclass(frozen=True, kw_only=True)
class BaseCommit:
    commit: str
    branch: Matrix
    matrix: Matrix | None  # its own, if it has one that loads
    own: Checkout
    mixed: Checkout  # the same, with the branch's scenario files
    changed: frozenset[Path]  # the scenario files of the branch that the base has not as they are
    native: Sequence[Path] = ()  # the same for the sources of its suites' tests
    began: int = field(default_factory=time.time_ns)

    @classmethod
    def check_out(cls, top: Path, commit: str, matrix: Matrix, cells: Sequence[Cell]) -> Self:
        scratch = store.scratch_of_run() / f"base-{os.urandom(4).hex()}"
        own, mixed = Checkout(top, scratch / "own"), Checkout(top, scratch / "mixed")
        try:
            commits.check_out(top.as_uri(), commit, own.folder)
        except BuildError as error:
            raise LeakmatrixError(f"cannot check out the base: {error}\n{error.log}") from error
        listed = {file for cell in cells for file in _files(cell)}
        changed = frozenset(file for file in listed if _text(file) != _text(own.path(file)))
        native = native_tests(own, commit) if any(cell.suites for cell in cells) else []
        if changed or native:
            _mix(own, mixed, changed, native)
        return cls(
            commit=commit,
            branch=matrix,
            matrix=_matrix_in(own, matrix),
            own=own,
            mixed=mixed,
            changed=changed,
            native=native,
        )

    def has_other_pins(self) -> bool:
        """Whether its own matrix has another base image or lock, which a runner is made for."""
        if self.matrix is None:
            return False
        ours, theirs = (_text(lockfile.path_for(each)) for each in (self.branch, self.matrix))
        return theirs not in (None, ours) or self.matrix.base_image != self.branch.base_image

    def is_branch_edited(self) -> bool:
        """Since the comparison began. A build is then no longer the one that was measured."""
        tracked = Repository(self.own.top).ask("ls-files", "-z", "--recurse-submodules").split("\0")
        paths = filter(Path.is_file, (self.own.top / name for name in tracked))
        return any(files.changed_since(path, self.began) for path in paths)

    def dropped(self) -> list[str]:
        """The scenario files and test ids that its matrix has, and the branch's has not."""
        if self.matrix is None:
            return []
        ours = _listed(self.branch)
        return sorted(each for each in _listed(self.matrix) if not _is_among(each, ours))


def _matrix_in(checkout: Checkout, matrix: Matrix) -> Matrix | None:
    path = checkout.path(matrix.path)
    try:
        if not path.exists():
            return None
        lockfile.load(theirs := load(path))
        return theirs
    except UsageError as error:
        console.warn(f"the base is built by the branch's matrix, since its own fails: {error}")
        return None


def _mix(own: Checkout, mixed: Checkout, changed: Collection[Path], native: Iterable[Path]) -> None:
    """New helpers come along. Changed ones do not, since they may be what is being compared."""
    shutil.copytree(own.folder, mixed.folder, symlinks=True)
    near = {each for file in changed for each in files.neighbours(file.parent) or ()}
    for file in {
        *changed,
        *native,
        *(each for each in near if not os.path.lexists(own.path(each))),
    }:
        target = mixed.path(file)
        if target.parent.resolve().is_relative_to(mixed.folder.resolve()):  # not through a link
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(file, target)


def _files(cell: Cell) -> list[Path]:
    return [
        file for entry in (*cell.scenarios, *cell.tests) for file in files.scenario_files(entry)
    ]


def _listed(matrix: Matrix) -> set[str]:
    ids = {(file, name) for c in matrix.cells for file, names in c.tests.items() for name in names}
    entries = {entry for cell in matrix.cells for entry in cell.scenarios}
    ids |= {(file, "") for entry in entries for file in files.scenario_files(entry)}
    ids |= {(suite.path, "") for cell in matrix.cells for suite in cell.suites}
    return {
        f"{os.path.relpath(file, matrix.path.parent)}::{name}".removesuffix("::")
        for file, name in ids
    }


def _is_among(name: str, names: set[str]) -> bool:
    return name in names or any(selects(each, name) for each in names)


def _text(file: Path) -> bytes | None:
    return file.read_bytes() if os.path.isfile(file) else None


class BaseCell:
    """One cell of the base."""

    def __init__(
        self,
        base: BaseCommit,
        cell: Cell,
        seen: Identity,
        ground: Ground,
        measure: Measure,
        fresh: bool,
    ) -> None:
        self.fault: Outcome | None = None  # why it cannot be measured at all
        self.measured = False  # in this run
        self._base, self._ground, self._measure, self._fresh = base, ground, measure, fresh
        self._builds = bool(own_packages(cell, base.own.top))
        before = base.matrix.cells if base.matrix else ()
        self._cell = base.own.environment_of(as_built_before(cell, base.branch.cells, before))
        # By their paths on the branch, which may lie beside the repository, as `../build` does.
        self._suites = dict(zip((s.path for s in cell.suites), self._cell.suites, strict=True))
        self._key = kept.environment_key(self._cell, base.own.folder, ground, seen)
        self._looks: dict[Checkout, list[Outcome]] = {base.own: [], base.mixed: []}

    @property
    def own_outcomes(self) -> list[Outcome]:
        return self._looks[self._base.own]

    def look_at_all(self, quick: bool) -> None:
        own = self._base.own
        listed = (*_files(own.scenarios_of(self._cell)), *self._suites)
        self._look(own, [(file, None) for file in listed], first_look(quick))

    def try_changed(self, outcomes: Iterable[Outcome], quick: bool) -> None:
        """A new or changed scenario may show an old leak or peak: run it on the base's library."""
        mixed = self._base.mixed
        tried = {outcome.scenario for outcome in self._looks[mixed]}
        new = (o for o in outcomes if o.scenario not in tried)
        wanted = [(self._file(o), o.scenario) for o in new if self.is_changed(o)]
        self._look(mixed, wanted, first_look(quick))

    def look_again(self, outcomes: Sequence[Outcome], options: Options) -> None:
        """One more look at each of these scenarios of the branch."""
        places = {outcome.scenario: self._checkout_for(outcome) for outcome in outcomes}
        for checkout in self._looks:
            ours = [o for o in outcomes if places[o.scenario] == checkout]
            self._look(checkout, [(self._file(o), o.scenario) for o in ours], options)

    def is_changed(self, outcome: Outcome) -> bool:
        """Whether the branch's text of the scenario is what the base's library has to run.

        In a suite we cannot tell which tests an edit bears on, so there only a new one counts.
        """
        if self._file(outcome) in self._suites:
            is_old = any(each.scenario == outcome.scenario for each in self.own_outcomes)
            return bool(self._base.native) and not is_old
        return self._builds and self._file(outcome) in self._base.changed

    def branch_text(self, outcome: Outcome) -> bytes:
        return _text(self._file(outcome)) or b""

    def looks(self, outcome: Outcome) -> list[Outcome]:
        """The base's outcomes for a scenario of the branch, or else the errors that hid it."""
        found = self._looks[self._checkout_for(outcome)]
        errors = [o for o in found if o.file == outcome.file and o.verdict == "error"]
        if self._file(outcome) in self._base.changed:
            errors = []  # they are another scenario's, or of a text that the branch has replaced
        same = [o for o in found if o.scenario == outcome.scenario]
        return same or ([self.fault] if self.fault else errors[:1])

    def _checkout_for(self, outcome: Outcome) -> Checkout:
        mixed = self._base.mixed
        ran = (o for o in self._looks[mixed] if o.verdict not in ("error", "skipped"))
        return mixed if any(o.scenario == outcome.scenario for o in ran) else self._base.own

    def _file(self, outcome: Outcome) -> Path:
        return Path(os.path.normpath(self._base.branch.path.parent / outcome.file))

    def _look(self, checkout: Checkout, wanted: Sequence[Wanted], options: Options) -> None:
        """Add outcomes for these files, each whole or for one scenario."""
        folder, looks = checkout.path(self._base.branch.path.parent), self._looks[checkout]
        missing: dict[str, tuple[str, str | None]] = {}
        to_here = Checkout(self._base.own.folder, checkout.folder).path
        suites = {ours: suite.moved(to_here) for ours, suite in self._suites.items()}
        for ours, scenario in wanted:
            file = suites[ours].path if ours in suites else checkout.path(ours)
            key = self._key_of(checkout, file, ours in suites, scenario, options)
            if (found := None if self._fresh else kept.load(key)) is not None:
                looks += found
            else:
                missing[key] = os.path.relpath(file, folder), scenario
        names: dict[str, list[str]] = {name: [] for name, _ in missing.values()}
        for name, scenario in missing.values():
            names[name] += [scenario] if scenario else []
        outcomes: Sequence[Outcome] = [self.fault] if self.fault else ()
        finished: Collection[str] = ()
        if missing and not self.fault:
            cell = checkout.scenarios_of(self._cell)
            if self._base.native:
                cell = replace(cell, suites=tuple(suites.values()))
            result = self._measure(cell, folder, replace(options, scenarios=names))
            if self._ground.existing and (module := self._of_branch(result, folder)):
                why = f"the environment imports {module} from the working tree, also for the base"
                result = replace(
                    result, outcomes=(Outcome(WHOLE_CELL, "error", reason=why),), inputs={}
                )
            outcomes, finished, self.measured = result.outcomes, result.inputs, True
            faults = (o for o in outcomes if o.scenario == WHOLE_CELL)
            self.fault = next(
                (o for o in faults if o.verdict == "error" or not result.identity), None
            )
        for key, (name, scenario) in missing.items():
            found = tuple(o for o in outcomes if o.file == name)
            if scenario:
                found = (outcome_for(Outcome(scenario, "error", file=name), outcomes),)
            looks += found
            # An error may be the machine's. Where a verdict hangs on it, the next run tries again.
            # So may a suite's, such as a failed build.
            is_suite = any(os.path.relpath(s.path, folder) == name for s in suites.values())
            if name in finished and (evidence(found) or not (scenario or is_suite)):
                kept.save(key, self._base.commit, found)

    def _of_branch(self, result: CellResult, folder: Path) -> str | None:
        """A module that it imported from the working tree, though the base has its own."""
        own = self._base.own
        paths = (Path(os.path.normpath(folder / n)) for ns in result.imports.values() for n in ns)
        found = (path for path in paths if own.path(path) != path and own.path(path).exists())
        return next((str(path.relative_to(own.top)) for path in found), None)

    def _key_of(
        self, checkout: Checkout, file: Path, is_suite: bool, scenario: str | None, options: Options
    ) -> str:
        """Names one look. Each further look at a scenario has a name of its own."""
        name = os.path.relpath(file, checkout.path(self._base.branch.path.parent))
        number = sum(outcome.scenario == scenario for outcome in self._looks[checkout])
        texts: list[object] = [_text(file)]
        if is_suite:
            added = self._base.native if checkout == self._base.mixed else ()
            texts += [_text(checkout.path(each)) for each in added]
        elif not file.is_relative_to(checkout.folder):
            texts.append(files.digests([file])[file])  # no commit pins what lies beside it
        elif checkout == self._base.mixed:  # nor the helpers that the branch has added
            own = Checkout(checkout.folder, self._base.own.folder)
            near = files.neighbours(file.parent) or ()
            texts += [_text(each) for each in near if _text(each) != _text(own.path(each))]
        tests = checkout.scenarios_of(self._cell).tests.get(file)
        what = (name, texts, tests, scenario, options.quick, options.known, number)
        return store.digest(self._base.commit, self._key, what)
