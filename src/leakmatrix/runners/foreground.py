"""Runs a user's own job as a shell would, with our library in it, and ends it only when asked.

The job shares our process group, so the terminal and job control treat both as one.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.model.meters import MIB
from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.scratch import Made, Scratch
from leakmatrix.probe.process.tree import (
    Tree,
    birth_of,
    can_run,
    command_of,
    field,
    read_proc,
    read_whole,
)

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PASSED_ON = (*STOPS, signal.SIGUSR1, signal.SIGUSR2)  # a scheduler warns a job with the last two
AFTER_SIGNAL, AFTER_TERMINATE = 10, 5  # seconds for the job to end by itself
MOST_WAITS = 30


class SharedFiles(Scratch):
    """A job's files are its own. Only shared memory and temporary ones count. None is removed."""

    def __init__(self, root: str) -> None:
        super().__init__(root, {})
        self.end_set_up()

    def _add(self, path: str, made: Made) -> None:
        folder, name = os.path.split(path)
        is_temporary = folder == "/tmp" and name.startswith("tmp") and not os.path.isdir(path)
        if is_temporary or (folder == "/dev/shm" and not os.path.isdir(path)):
            super()._add(path, made)

    def _catch_up(self) -> None:
        super()._catch_up()
        if os.lseek(self._journal, 0, os.SEEK_CUR) > 1 << 20:  # it must not grow for weeks
            os.truncate(self.variables["LEAKMATRIX_JOURNAL"], 0)
            os.lseek(self._journal, 0, os.SEEK_SET)
            self._unread = b""


@contextlib.contextmanager
def shared_files() -> Iterator[SharedFiles]:
    with tempfile.TemporaryDirectory(prefix="leakmatrix-") as root:
        yield SharedFiles(root)


def variables_for(library: str, more: Mapping[str, str]) -> dict[str, str]:
    """The user's own, and those that bring our library in."""
    variables = dict(os.environ)
    if b"LC_CTYPE=" not in read_whole(os.getpid(), "environ"):
        variables.pop("LC_CTYPE", None)  # which our Python has set for itself
    for name in ("LD_PRELOAD", "OPENCL_LAYERS"):
        variables[name] = ":".join(filter(None, [library, variables.get(name)]))
    # Or a program built with AddressSanitizer would refuse to start.
    variables["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{variables.get('ASAN_OPTIONS', '')}"
    return {**variables, **more, "LEAKMATRIX_GAUGE": gauges.PREFIX, "LEAKMATRIX_AS_IS": "1"}


def check_command(command: Sequence[str]) -> None:
    program = command[0]
    if shutil.which(program):
        return
    if Path(program).is_file():
        runner = "python " if program.endswith(".py") else "" if "/" in program else "./"
        remedy = f"try `leakmatrix watch -- {runner}{program}`" if runner else "run chmod +x on it"
        raise UsageError(f"{program} cannot be run as it is: {remedy}")
    raise UsageError(f"{program}: command not found")


class Signals:
    """Notes the signals that come, and wakes whoever waits on `descriptor`."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.descriptor, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        # One that is ignored, as under nohup, stays so for the job.
        caught = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]
        self._before = {each: signal.signal(each, lambda *_: None) for each in caught}

    def take(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            return [each for each in os.read(self.descriptor, 64) if each in PASSED_ON]
        return []

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)
        os.close(self.descriptor)
        os.close(self._writer)


class Job:
    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], start: str | None = None
    ) -> None:
        self.tree = Tree()
        self._witness: subprocess.Popen[bytes] | None = None
        self._new_witness()
        try:
            self._process = subprocess.Popen(command, env=variables, cwd=start, close_fds=False)
        except OSError as error:
            self.close()
            raise UsageError(f"{command[0]} cannot be run: {error.strerror}") from error
        self.pid = self._process.pid

    def _new_witness(self) -> None:
        """A process of our group that blocks the signals. One that waits there reached the job."""
        self.close()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
        with contextlib.suppress(OSError):
            nowhere = subprocess.DEVNULL
            self._witness = subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere
            )
            self.tree.spare(self._witness.pid)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def close(self) -> None:
        if witness := self._witness:
            self._witness = None
            with witness:
                witness.kill()

    def poll(self) -> int | None:
        code = self._process.poll()
        self.tree.reap(but=self.pid)
        return code

    def pass_on(self, numbers: Sequence[int]) -> None:
        """Each signal reaches the job once: from us, unless it was sent to the whole group."""
        time.sleep(0.05)  # `timeout` signals us first, and then the group
        status = read_proc(self._witness.pid, "status") if self._witness else b""
        waiting = int((status.partition(b"ShdPnd:")[2] or b"0").split()[0], 16)
        for number in set(numbers):
            if not waiting >> (number - 1) & 1:
                self._process.send_signal(number)
        self._new_witness()

    def stop(self, signals: Signals, say: Callable[[str], None], *, was_signalled: bool) -> None:
        """In stages: wait, terminate, kill. A further signal hurries it."""
        if was_signalled:
            signals.take()
            if not self._has_ended_within(1, signals):
                say(f"waiting {AFTER_SIGNAL} s for the program to end; Ctrl-C again ends it now")
                for _ in range(MOST_WAITS):  # and on, for as long as it saves a checkpoint
                    written, started = self._written(), time.monotonic()
                    self._has_ended_within(AFTER_SIGNAL, signals)
                    if time.monotonic() - started < AFTER_SIGNAL or self._written() < written + MIB:
                        break
        self.tree.signal(signal.SIGTERM)
        self.tree.signal(signal.SIGCONT)
        if not self._has_ended_within(AFTER_TERMINATE, signals, everyone=True):
            say("the program did not end on SIGTERM, and is killed")
        self.tree.kill()
        self._process.poll()

    def _written(self) -> int:
        return sum(field(read_proc(pid, "io"), b"write_bytes") for pid in self.tree.pids())

    def _has_ended_within(self, seconds: float, signals: Signals, everyone: bool = False) -> bool:
        give_up = time.monotonic() + seconds
        while self.poll() is None or (everyone and self.tree.pids()):
            if time.monotonic() > give_up or set(signals.take()) & set(STOPS):
                return False
            time.sleep(0.02)
        return True


class Running:
    """A process that is not ours. It gets no signal from us."""

    def __init__(self, pid: int) -> None:
        status = read_proc(pid, "status")
        if not status:
            raise UsageError(f"there is no process {pid}")
        self.pid = field(status, b"Tgid")
        try:
            os.listdir(f"/proc/{self.pid}/fd")
            Path(f"/proc/{self.pid}/maps").read_bytes()
        except PermissionError as error:
            raise UsageError(
                f"we may not read process {pid}: run leakmatrix as its user, or with sudo"
            ) from error
        if not field(status, b"VmSize"):
            raise UsageError(f"process {pid} has ended, or is a thread of the kernel")
        self.tree, self._born = Tree(self.pid), birth_of(self.pid)
        self.command = command_of(self.pid)

    def poll(self) -> int | None:
        """Its exit code is for its parent alone to know."""
        is_there = can_run(self.pid) or field(read_proc(self.pid, "status"), b"VmSize")
        return None if is_there and birth_of(self.pid) == self._born else 0
