"""Temporary files, shared memory and files with no name: memory that is in no process."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
from collections.abc import Iterator, Sequence

from leakmatrix.model.meters import GIB, Reading
from leakmatrix.model.records import Proof
from leakmatrix.probe.meters.base import Coverage, Prover, Reader, View
from leakmatrix.probe.meters.pacing import Pace
from leakmatrix.probe.process.scratch import Scratch, shared_folder
from leakmatrix.probe.process.tree import read_proc, read_whole
from leakmatrix.probe.worker.loads import COUNT, FILE_SIZE

MOST_FILES = 100_000
MOST_BYTES = 2 * GIB


def _below(folders: list[str]) -> Iterator[os.stat_result]:
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:  # or it has gone
            for entry in entries:
                with contextlib.suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)


def _named(scratch: Scratch) -> list[os.stat_result]:
    """A folder that only its maker can enter counts whole, whichever of its programs fills it."""
    shared = scratch.shared_paths()
    private = [path for path, status in shared.items() if _is_private(status)]
    found = [*shared.values(), *_below([scratch.temporary, *private])]
    return list({(file.st_dev, file.st_ino): file for file in found}.values())


def _is_private(file: os.stat_result) -> bool:
    return stat.S_ISDIR(file.st_mode) and stat.S_IMODE(file.st_mode) == 0o700


def _with_strangers(scratch: Scratch) -> Iterator[str]:
    """The scenario's folders that hold what it is not known to have made."""
    shared = scratch.shared_paths()
    for folder in (path for path, status in shared.items() if stat.S_ISDIR(status.st_mode)):
        with contextlib.suppress(OSError):
            names = [] if _is_private(shared[folder]) else os.listdir(folder)
            if any(f"{folder}/{name}" not in shared for name in names):
                yield folder


def _nameless(view: View) -> Iterator[os.stat_result]:
    for process in view.processes:
        for descriptor in process.descriptors:
            with contextlib.suppress(OSError):
                link = f"/proc/{process.pid}/fd/{descriptor}"
                if os.readlink(link).endswith(" (deleted)"):  # FUSE goes on counting its link
                    yield os.stat(link)


@functools.cache
def _fuse_devices() -> set[int]:
    """There a file that is still open shows no blocks. A rootless container's root is one."""
    found = re.findall(
        rb"^\d+ \d+ (\d+):(\d+) .* - fuse", read_whole(os.getpid(), "mountinfo"), re.MULTILINE
    )
    return {os.makedev(int(major), int(minor)) for major, minor in found}


def _size(file: os.stat_result) -> int:
    return file.st_size if file.st_dev in _fuse_devices() else 512 * file.st_blocks


class Files(Reader):
    _proofs: Sequence[Proof] = ()

    def prove(self, prover: Prover) -> list[Proof]:
        self._proofs = prover.prove_on_host({"files": COUNT, "file-bytes": FILE_SIZE})
        return self._proofs

    def cover(self, view: View, coverage: Coverage) -> None:
        if view.scratch and (folder := next(_with_strangers(view.scratch), None)):
            why = f"{folder} holds some that another program made, or one that does not use libc"
            coverage.unseen["temporary files"] = why
            coverage.no_reach.update(("files", "file-bytes"))
        for proof in self._proofs:
            if not proof.ok:
                coverage.unseen["temporary files"] = f"{proof.meter} is blind: {proof.detail}"

    def begin(self) -> None:
        self._pace = Pace()
        self._reading: Reading = {}

    def read(self, view: View) -> Reading:
        if self._pace.is_due():
            before, self._reading = self._reading, self._count(view)
            self._pace.done(changed=self._reading != before)
        return self._reading

    def _count(self, view: View) -> Reading:
        scratch = view.scratch
        named = _named(scratch) if scratch else []
        segments = scratch.segments() if scratch else {}
        sizes = {
            (file.st_dev, file.st_ino): _size(file)
            for file in (*named, *_nameless(view))
            if stat.S_ISREG(file.st_mode)
        }
        return {
            "files": len(named) + len(segments),
            "file-bytes": sum(sizes.values()) + sum(segments.values()),
        }

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        if grown["files"] > MOST_FILES or grown["file-bytes"] > min(MOST_BYTES, view.memory / 2):
            return True
        if view.scratch and (segments := len(view.scratch.segments())):
            # The whole machine has only so many.
            most = int(read_proc("sys", "kernel/shmmni"))
            if segments + soon["files"] - self._reading["files"] > most / 4:
                return True
        ahead = soon["file-bytes"] - self._reading["file-bytes"]
        if not (ahead > 0 and view.scratch):
            return False
        folders = {view.scratch.temporary, *map(shared_folder, view.scratch.shared_paths())}
        disks = map(os.statvfs, folders)
        return any(disk.f_bavail * disk.f_frsize < 2 * ahead for disk in disks if disk.f_blocks)
