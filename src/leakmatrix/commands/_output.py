"""A run's output folder: one run at a time, whole files only, and what a stopped run left."""

import fcntl
import glob
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import LeakmatrixError, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.reports.junit import cell_xml
from leakmatrix.results import ownership, store
from leakmatrix.results.ownership import REPORT, check_folder
from leakmatrix.results.status import MEASURED
from leakmatrix.results.store import CellResult
from leakmatrix.runners.measure import Resume
from leakmatrix.stored import PARTIAL, write_whole


class Output:
    """While a run lasts, each of its cells has a marker that names the run."""

    def __init__(self, folder: Path, narrowed: str) -> None:
        self._top, self._folder, self._narrowed = folder, folder / "cells", narrowed
        self._run = uuid.uuid4().hex
        self._recorded: dict[str, CellResult] = {}  # what this run is about to overwrite

    def begin(self, cells: Sequence[Cell], *, fresh: bool = False) -> None:
        """From here on, nothing older passes for this run's, however the run ends."""
        paths = [self.path(cell) for cell in cells]
        ownership.check(each(path) for path in paths for each in (Path, _junit_of, store.marker_of))
        ownership.remove([*(self._top / name for name in REPORT), *map(_junit_of, paths)])
        try:
            for path in paths:
                earlier = [] if fresh else store.runs_begun(path) or []
                write_whole(store.marker_of(path), "\n".join([*earlier, self._run]).encode())
        except OSError as error:
            for path in paths:
                _disown(path)
            raise self._cannot_write(error) from error

    def finish(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            store.marker_of(self.path(cell)).unlink(missing_ok=True)
            if not self._narrowed:  # the whole cell replaces its parts
                for part in self._folder.glob(f"{glob.escape(cell.axes.id)}@{'?' * 8}.*"):
                    if (old := _load(part)) and (whole := _load(self.path(cell))):
                        self._keep(old, whole)
                    ownership.remove([part])

    def resume(self, cell: Cell, save: Callable[[CellResult], object]) -> Resume:
        path = self.path(cell)
        earlier = _load(path)
        if earlier and earlier.recorded:
            self._recorded[cell.axes.id] = earlier
        stopped = earlier and earlier.run in (store.runs_begun(path) or ())
        return Resume(earlier=earlier if stopped else None, save=save)

    def save(self, result: CellResult) -> None:
        result = replace(result, run=self._run, pipeline=store.pipeline(), narrowed=self._narrowed)
        if (old := self._recorded.get(result.cell.id)) and self._keep(old, result):
            del self._recorded[result.cell.id]
        try:
            ownership.write({_junit_of(result.save(self._folder)): cell_xml(result)})
        except OSError as error:
            raise self._cannot_write(error) from error

    def path(self, cell: Cell) -> Path:
        return store.path_in(self._folder, cell.axes, self._narrowed)

    def _keep(self, old: CellResult, new: CellResult) -> bool:
        """Set a recorded measurement aside, unless `new` measures it again. Says whether it did."""
        if not (old.recorded and any(outcome.verdict in MEASURED for outcome in old.outcomes)):
            return False
        ran = new.identity and all(outcome.verdict != "not-run" for outcome in new.outcomes)
        cheaper = _is_quick(new) and not _is_quick(old)
        if ran and not cheaper and _card(old) in ("", _card(new)):
            return False
        try:
            old.save(self._folder / (_card(old) or "no-card"))
        except OSError as error:
            raise self._cannot_write(error) from error
        return True

    def _cannot_write(self, error: OSError) -> LeakmatrixError:
        return LeakmatrixError(
            f"cannot write to {self._folder}: {error.strerror}. What was finished is kept:"
            " fix this and run again to resume"
        )


def _load(path: Path) -> CellResult | None:
    try:
        return store.load(path)
    except LeakmatrixError:
        return None


def _junit_of(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(store.SUFFIX) + ".xml")


def _disown(path: Path) -> None:
    """Mark a result as not the last run's, on a disk with no space for the run's id."""
    try:
        store.marker_of(path).write_bytes(b"")
    except OSError:
        if not ((old := _load(path)) and old.recorded):
            with suppress(OSError):
                path.replace(store.marker_of(path))


def _is_quick(result: CellResult) -> bool:
    return any(outcome.quick for outcome in result.outcomes)


def _card(result: CellResult) -> str:
    seen = result.identity
    return re.sub(r"[^\w.]+", "-", f"{seen.gpu}-{seen.driver}") if seen and seen.gpu else ""


@contextmanager
def open_output(folder: Path, narrowed: str = "") -> Iterator[Output]:
    """`narrowed` is the options that leave scenarios out, if any do."""
    check_folder(folder)
    try:
        (folder / "cells").mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the output folder {folder}: {error.strerror}") from error
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            console.say(f"waiting for another run that writes to {folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            pass  # NFS cannot lock a folder; each file is still written whole
        for partial in (folder / "cells").glob(f"{PARTIAL}*"):
            partial.unlink(missing_ok=True)
        yield Output(folder, narrowed)
    finally:
        os.close(descriptor)
