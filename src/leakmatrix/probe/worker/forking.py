"""Leaves a copy of a starting process behind, from which the probe forks the file's other entries.

A fork has only its caller's thread, and shares open files with its siblings. So a copy is offered
only while there is nothing of that kind, and again after each slow import: a test file that
imports a framework and then asks it for a card is copied between the two.
process/template.py is the other side.
"""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from leakmatrix.probe.worker.loop import CHANNEL, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WANTED = "LEAKMATRIX_TEMPLATE"  # the variable by which the probe asks for offers
WORTH = 0.05  # seconds of work, before another copy saves more than it costs
FORGET_THE_PID = ("leakmatrix", "_pytest", "tempfile", "logging")  # or ask for it again


def _descriptors() -> set[str]:
    found = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # the listing's own
            found.add(os.readlink(f"/proc/self/fd/{number}"))
    return found


def _shared_memory() -> set[bytes]:
    with open("/proc/self/maps", "rb") as maps:
        return {line for line in maps if b" rw-s " in line}


def _threads() -> int:
    return len(os.listdir("/proc/self/task"))


def _stop_idle_threads() -> None:
    """OpenBLAS ends its threads before any fork. libc's runs none of Python's handlers."""
    import ctypes

    if not (child := ctypes.PyDLL(None).fork()):
        os._exit(0)
    if child > 0:
        os.waitpid(child, 0)


def _order() -> tuple[bytes, int | None]:
    """What the probe says next, and the descriptor that it sends along."""
    import _socket  # `socket` itself would add half a megabyte to the peak

    with contextlib.closing(_socket.socket(fileno=os.dup(CHANNEL))) as channel:
        channel.setblocking(True)  # whatever default the imports have set
        words, sent, _, _ = channel.recvmsg(64, _socket.CMSG_LEN(4))
    if not words:
        os._exit(0)
    return words, int.from_bytes(sent[0][2], sys.byteorder) if sent else None


def _fork_for_probe() -> bool:
    """Forks twice, so that the copy becomes the probe's own child. True in that copy."""
    import warnings

    random = sys.modules.get("random")
    state = random and random.getstate()  # a fork would lose the seed that the file has set
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the gauge's thread, which a fork starts anew
        if middle := os.fork():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(middle, 0)
            return False
        middle = os.getpid()
        if os.fork():
            os._exit(0)
    while os.getppid() == middle:
        time.sleep(0.0002)
    if random:
        random.setstate(state)
    return True


def _caller() -> str:
    """The package whose code called the function that asks."""
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]


class Start:
    """The start of a measured process. `entry` is the one that it is to run."""

    def __init__(self, entry: int | str) -> None:
        self.entry = entry
        self._undo = contextlib.ExitStack()
        self._is_wanted = bool(os.environ.pop(WANTED, ""))
        if self._is_wanted:
            self._offered = time.process_time()
            self._had_open = _descriptors() | {os.devnull, "/dev/urandom"}
            self._had_shared, self._had_threads = _shared_memory(), _threads()
            self._pid_is_known = self._is_forking = False
            self._getpid, self._at_fork = os.getpid, os.register_at_fork
            self._pid, self._import = os.getpid(), builtins.__import__
            self._undo.enter_context(_replaced(os, "getpid", self._note_pid))
            self._undo.enter_context(_replaced(os, "register_at_fork", self._register))
            self._undo.enter_context(_replaced(builtins, "__import__", self._import_and_offer))

    def end(self) -> None:
        """Call it when all is done that the file's entries have in common."""
        self._offer(worth=0)
        self._is_wanted = False
        self._undo.close()

    def _note_pid(self) -> int:
        """A library that keeps it may act otherwise in a fork."""
        self._pid_is_known |= _caller() not in FORGET_THE_PID
        return self._getpid()

    def _register(self, **handlers: Any) -> None:
        """No library hears of our forks, which go on exactly where their parent was."""

        def unless_ours(handler: Callable[[], object]) -> Callable[[], object]:
            return lambda: self._is_forking or handler()

        if _caller() != "threading":
            handlers = {when: each and unless_ours(each) for when, each in handlers.items()}
        self._at_fork(**handlers)

    def _import_and_offer(self, *arguments: Any, **keywords: Any) -> object:
        with _replaced(builtins, "__import__", self._import):  # inner imports may hold locks
            module = self._import(*arguments, **keywords)
        self._offer(WORTH)
        return module

    def _offer(self, worth: float) -> None:
        if not self._is_wanted or self._is_forking or time.process_time() - self._offered < worth:
            return
        if len(sys._current_frames()) > 1 or self._getpid() != self._pid:
            return  # this may be one of the file's own threads or forks
        self._is_forking = True
        if self._can_fork():
            tell(offer=True)
            folder = os.getcwd()
            if self._fork():
                while not self._fork():
                    pass
                os.chdir(folder)  # the probe has made it anew
        self._is_forking, self._offered = False, time.process_time()

    def _can_fork(self) -> bool:
        if (
            self._pid_is_known
            or _descriptors() - self._had_open
            or _shared_memory() - self._had_shared
        ):
            return False
        if _threads() > self._had_threads:
            _stop_idle_threads()
        return _threads() <= self._had_threads

    def _fork(self) -> bool:
        """If the probe sends a channel, make a copy that speaks on it. True in that copy."""
        entry, channel = _order()
        if channel is None:
            return False
        if is_copy := _fork_for_probe():
            os.dup2(channel, CHANNEL, inheritable=False)
            self._had_open |= _descriptors()  # its channel and its gauge's are new
            self.entry, self._pid = int(entry), self._getpid()
            tell(pid=self._pid)
        os.close(channel)
        return is_copy


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """A replacement that a library makes meanwhile is left in place."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if getattr(owner, name) is value:
            setattr(owner, name, before)
