"""The base's side of a comparison. Each look at it is measured once, and then kept."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from leakmatrix import console
from leakmatrix.compare import kept
from leakmatrix.compare.cells import Checkout, as_built_before, own_packages
from leakmatrix.environments import git, lockfile, store
from leakmatrix.errors import BuildError, LeakmatrixError, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix, load
from leakmatrix.model.names import selects
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.runners import files
from leakmatrix.runners.measure import Options

Measure = Callable[[Cell, Path, Options], CellResult]
DECIDED = ("leak", "clean")


@dataclass(frozen=True, kw_only=True)
class Base:
    commit: str
    branch: Matrix
    matrix: Matrix | None  # its own, if it has one that loads
    own: Checkout
    mixed: Checkout  # the same, with the branch's scenario files
    changed: frozenset[Path]  # the scenario files of the branch that the base has not as they are

    @classmethod
    def check_out(cls, top: Path, commit: str, matrix: Matrix, cells: Sequence[Cell]) -> Self:
        scratch = store.scratch_of_run() / f"base-{os.urandom(4).hex()}"
        own, mixed = Checkout(top, scratch / "own"), Checkout(top, scratch / "mixed")
        try:
            git.check_out(top.as_uri(), commit, own.folder)
        except BuildError as error:
            raise LeakmatrixError(f"cannot check out the base: {error}\n{error.log}") from error
        listed = {file for cell in cells for file in _files(cell)}
        changed = frozenset(file for file in listed if _text(file) != _text(own.path(file)))
        if changed:
            _mix(own, mixed, changed)
        theirs = _matrix_in(own, matrix)
        return cls(
            commit=commit, branch=matrix, matrix=theirs, own=own, mixed=mixed, changed=changed
        )

    def has_other_pins(self) -> bool:
        """Whether its own matrix has another base image or lock, which a runner is made for."""
        if self.matrix is None:
            return False
        ours, theirs = (_text(lockfile.path_for(each)) for each in (self.branch, self.matrix))
        return theirs not in (None, ours) or self.matrix.base_image != self.branch.base_image

    def dropped(self) -> list[str]:
        """The scenario files and test ids that its matrix has, and the branch's has not."""
        if self.matrix is None:
            return []
        ours = _listed(self.branch)
        return sorted(each for each in _listed(self.matrix) if not _is_among(each, ours))

    def name(self, file: Path, checkout: Checkout) -> str:
        """A file as outcomes from that checkout name it."""
        return os.path.relpath(file, checkout.path(self.branch.path.parent))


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


def _mix(own: Checkout, mixed: Checkout, changed: Iterable[Path]) -> None:
    """New helpers come along. Changed ones do not, since they may be what is being compared."""
    shutil.copytree(own.folder, mixed.folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    near = {each for file in changed for each in files.neighbours(file.parent) or ()}
    for file in {*changed, *(each for each in near if not os.path.lexists(own.path(each)))}:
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
        self, base: Base, cell: Cell, seen: Identity, runner: str, measure: Measure, fresh: bool
    ) -> None:
        self.fault: Outcome | None = None  # why it cannot be measured at all
        self.measured = False  # in this run
        self._base, self._measure, self._fresh = base, measure, fresh
        self._builds = bool(own_packages(cell, base.own.top))
        before = base.matrix.cells if base.matrix else ()
        self._cell = base.own.environment_of(as_built_before(cell, base.branch.cells, before))
        self._key = kept.environment_key(self._cell, base.own.folder, runner, seen)
        self._looks: dict[Checkout, list[Outcome]] = {base.own: [], base.mixed: []}

    @property
    def own_outcomes(self) -> list[Outcome]:
        return self._looks[self._base.own]

    def first_look(self, quick: bool) -> None:
        own = self._base.own
        self._look(own, [(file, None) for file in _files(own.scenarios_of(self._cell))], quick)

    def try_changed(self, leaks: Iterable[Outcome], quick: bool) -> None:
        """A new or changed scenario may show an old leak: run it on the base's library."""
        mixed = self._base.mixed
        wanted = [(self._file(o, mixed), o.scenario) for o in leaks if self.is_changed(o)]
        self._look(mixed, wanted, quick)

    def second_look(self, leaks: Iterable[Outcome]) -> None:
        wanted: dict[Checkout, list[tuple[Path, str | None]]] = {}
        for leak in leaks:
            checkout = self._checkout_for(leak)
            if self.looks(leak):
                wanted.setdefault(checkout, []).append((self._file(leak, checkout), leak.scenario))
        for checkout, scenarios in wanted.items():
            self._look(checkout, scenarios, quick=False, again=True)

    def is_changed(self, outcome: Outcome) -> bool:
        """Whether the branch's text of the scenario is what the base's library has to run."""
        return self._builds and self._file(outcome) in self._base.changed

    def looks(self, outcome: Outcome) -> list[Outcome]:
        """The base's outcomes for a scenario of the branch, or else the errors that hid it."""
        checkout = self._checkout_for(outcome)
        found = self._looks[checkout]
        name = self._base.name(self._file(outcome, checkout), checkout)
        errors = [o for o in found if o.file == name and o.verdict == "error"]
        if self._file(outcome) in self._base.changed:
            errors = []  # they are another scenario's, or of a text that the branch has replaced
        same = [o for o in found if o.scenario == outcome.scenario]
        return same or ([self.fault] if self.fault else errors)

    def _checkout_for(self, outcome: Outcome) -> Checkout:
        mixed = self._base.mixed
        ran = (o for o in self._looks[mixed] if o.verdict not in ("error", "skipped"))
        return mixed if any(o.scenario == outcome.scenario for o in ran) else self._base.own

    def _file(self, outcome: Outcome, checkout: Checkout | None = None) -> Path:
        file = Path(os.path.normpath(self._base.branch.path.parent / outcome.file))
        return checkout.path(file) if checkout else file

    def _look(
        self,
        checkout: Checkout,
        wanted: Sequence[tuple[Path, str | None]],
        quick: bool,
        again: bool = False,
    ) -> None:
        """Get outcomes for these files, each whole or for one scenario."""
        cell = checkout.scenarios_of(self._cell)
        missing: dict[str, tuple[str, str | None]] = {}
        for file, scenario in wanted:
            name = self._base.name(file, checkout)
            text = (
                _text(file) if file.is_relative_to(checkout.folder) else files.digests([file])[file]
            )
            helpers = self._new_helpers(checkout, file)
            what = (name, text, helpers, cell.tests.get(file), scenario, quick, again)
            key = store.digest(self._base.commit, self._key, what)
            if (found := None if self._fresh else kept.load(key)) is not None:
                self._looks[checkout] += found
            elif file.exists():
                missing[key] = name, scenario
        if not missing or self.fault:
            return
        names: dict[str, list[str]] = {name: [] for name, _ in missing.values()}
        for name, scenario in missing.values():
            names[name] += [scenario] if scenario else []
        self.measured = True
        options = Options(quick=quick, thorough=again, controls=False, scenarios=names)
        result = self._measure(cell, checkout.path(self._base.branch.path.parent), options)
        outcomes = [o for o in result.outcomes if o.scenario != WHOLE_CELL]
        faults = (o for o in result.outcomes if o.scenario == WHOLE_CELL)
        self.fault = next((o for o in faults if o.verdict == "error" or not result.identity), None)
        self._looks[checkout] += outcomes
        for key, (name, scenario) in missing.items():
            found = tuple(o for o in outcomes if o.file == name and scenario in (None, o.scenario))
            # An error may be the machine's. Where a verdict hangs on it, the next run tries again.
            settled = scenario is None or any(o.verdict in DECIDED for o in found)
            if name in result.inputs and settled:
                kept.save(key, self._base.commit, found)

    def _new_helpers(self, checkout: Checkout, file: Path) -> list[bytes | None]:
        """What the commit does not pin among a file's neighbours."""
        if checkout == self._base.own:
            return []
        theirs = Checkout(checkout.folder, self._base.own.folder)
        near = files.neighbours(file.parent) or ()
        return [_text(each) for each in near if _text(each) != _text(theirs.path(each))]
