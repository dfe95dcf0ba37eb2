"""The processes that descend from the probe, also those that tried to get away."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import signal
import time
from collections.abc import Iterable
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
PF_FORKNOEXEC = 0x40
FEW_PAGES = (1 << 20) // mmap.PAGESIZE
START_SECONDS = 5  # of a process's own CPU time, which a busy machine does not use up


def read_proc(pid: int | str, name: str) -> bytes:
    """A small file of /proc, or nothing when its process has gone."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 14)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def field(text: bytes, name: bytes) -> int:
    """The number after `name:` in a status file, or 0."""
    _, found, rest = text.partition(b"\n" + name + b":")
    return int(rest.split(None, 1)[0]) if found else 0


class Tree:
    def __init__(self, root: int | None = None) -> None:
        """With a root, it is that process and those that descend from it."""
        # Orphans now come to this process and not to init, so none leaves the tree.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._ours = {str(os.getpid()): False, str(root or os.getpid()): True}
        self._listing: list[str] = []
        self._pids: list[int] = []

    def pids(self) -> list[int]:
        if (listing := os.listdir("/proc")) == self._listing:
            return self._pids
        known = self._ours

        def is_ours(name: str) -> bool:
            if name not in known:
                parent = field(read_proc(name, "status"), b"PPid")
                known[name] = parent > 0 and is_ours(str(parent))
            return known[name]

        self._ours = {name: is_ours(name) for name in listing if name.isdigit()}
        self._listing = listing
        pids = (int(name) for name, ours in self._ours.items() if ours)
        self._pids = [pid for pid in pids if pid != os.getpid()]
        return self._pids

    def spare(self, pid: int) -> None:
        """Leave this process out of the tree for as long as it lives."""
        self._ours[str(pid)], self._listing = False, []

    def reap(self, but: int = 0) -> list[int]:
        """Bury dead orphans, as init would have. Returns the signals that ended any."""
        signals = []
        with contextlib.suppress(ChildProcessError):
            flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
            while (dead := os.waitid(os.P_ALL, 0, flags)) and dead.si_pid != but:
                signals.append(os.waitpid(dead.si_pid, 0)[1] & 0x7F)
        return signals

    def signal(self, number: int) -> None:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def kill(self) -> None:
        give_up = time.monotonic() + 30  # a process stuck in a driver may never die
        while self.pids() and time.monotonic() < give_up:
            self.signal(signal.SIGKILL)
            time.sleep(0.001)
            self.reap()


def resident_of(status: bytes) -> int:
    # Pages of files come and go at the kernel's whim. Some sandboxes report only the total.
    own = field(status, b"RssAnon") + field(status, b"RssShmem")
    return 1024 * (own or field(status, b"VmRSS"))


def resident_bytes(pids: Iterable[int]) -> int:
    """A page that several of them share counts for each."""
    return sum(resident_of(read_proc(pid, "status")) for pid in pids)


def unique_bytes(pids: Iterable[int]) -> int:
    """A shared page counts once. The kernel walks every page for this, which is slow."""
    total = 0
    for pid in pids:
        shares = read_proc(pid, "smaps_rollup")  # Pss_Anon came with Linux 5.3
        own = 1024 * (field(shares, b"Pss_Anon") + field(shares, b"Pss_Shmem"))
        total += own or resident_bytes([pid])
    return total


def _stat(pid: int | str) -> list[bytes]:
    """The fields after the name, which may hold spaces."""
    return read_proc(pid, "stat").rpartition(b")")[2].split()


def birth_of(pid: int) -> int | None:
    """When it started, which tells it from a later process with the same number."""
    return int(fields[19]) if (fields := _stat(pid)) else None


def command_of(pid: int) -> list[str]:
    return os.fsdecode(read_proc(pid, "cmdline")).rstrip("\0").split("\0")


def faults(pid: int) -> int:
    """Minor page faults so far. To copy a shared page takes one."""
    return int(fields[7]) if (fields := _stat(pid)) else 0


def is_bare_copy(pid: int) -> bool:
    """Whether it has neither exec'd nor written pages of its own, as after vfork.

    /proc then shows its parent's memory as if there were two of it.
    """
    fields = _stat(pid)
    return bool(fields and int(fields[6]) & PF_FORKNOEXEC and int(fields[7]) < FEW_PAGES)


def can_run(pid: int) -> bool:
    """False for a process that has gone or is stopped."""
    fields = _stat(pid)
    ended = fields[:1] == [b"Z"] and int(fields[17]) < 2  # its first thread may end alone
    return bool(fields) and fields[0] not in b"Tt" and not ended


def may_be_starting(pid: int) -> bool:
    """Whether it works or waits for a core, and has not had the time that any start takes."""
    if sum(map(int, _stat(pid)[11:13])) > START_SECONDS * os.sysconf("SC_CLK_TCK"):
        return False
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return False
    return any(_stat(f"{pid}/task/{thread}")[:1] in ([b"R"], [b"D"]) for thread in threads)


def signal_of(pid: int) -> int:
    """The signal that ended a process for which nobody has waited yet, or 0."""
    fields = _stat(pid)
    return int(fields[49]) & 0x7F if fields[:1] == [b"Z"] and len(fields) > 49 else 0


def read_whole(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


class MappedFile(NamedTuple):
    span: str
    rights: str
    path: str

    @property
    def addresses(self) -> range:
        start, end = self.span.split("-")
        return range(int(start, 16), int(end, 16))


def mapped_files(pid: int) -> list[MappedFile]:
    """One for each mapping of a file, in the order of their addresses."""
    lines = read_whole(pid, "maps").decode(errors="replace").split("\n")
    rows = (line.split(maxsplit=5) for line in lines if " /" in line)
    return [MappedFile(row[0], row[1], row[5]) for row in rows if row[5].startswith("/")]
