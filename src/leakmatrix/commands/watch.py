"""`leakmatrix watch`: run any command unchanged, and say whether its memory grows."""

import argparse
import contextlib
import importlib
import math
import os
import signal
import sys
import threading
import time
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import ExitCode, LeakmatrixError, UsageError
from leakmatrix.hardware.host import available_cores
from leakmatrix.model import protocol
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.probe.main import plain_path
from leakmatrix.probe.meters.base import Setting
from leakmatrix.probe.meters.device import Device
from leakmatrix.probe.meters.host import Host
from leakmatrix.probe.meters.inside import Told
from leakmatrix.probe.meters.opencl import Layer
from leakmatrix.probe.process import outlet
from leakmatrix.probe.process.scratch import Scratch
from leakmatrix.probe.program.conclusion import conclude
from leakmatrix.probe.program.ending import Ending, kills_for_memory
from leakmatrix.probe.program.processes import name_of
from leakmatrix.probe.program.watcher import Listener, Watcher
from leakmatrix.reports import watched
from leakmatrix.reports.live_line import LiveLine
from leakmatrix.results.ownership import PAGE, check_folder
from leakmatrix.results.status import exit_code
from leakmatrix.runners import foreground
from leakmatrix.runners.foreground import PASSED_ON, STOPS, Job, Running, Signals
from leakmatrix.runners.notebooks import Notebooks
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.secret import mask
from leakmatrix.text import printable

HANDLES_SIGNALS = True  # they are the program's, and a parent that ends does not stop it
PUBLISH = "leakmatrix.commands._publish"
MUST_SEE = protocol.Job.must_see
FROM_OUTSIDE = (
    "from outside, the meters are resident and mapped memory, device memory, threads and fds. "
    "Start the command under `leakmatrix watch` for the heap, pools, rounds and the holder"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--for SECONDS] [--out DIR] (-- COMMAND... | --pid PID)"
    add = parser.add_argument
    add(
        "command",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="as you would type it, or a notebook",
    )
    add("--pid", type=int, help="watch a process that already runs, from outside")
    add(
        "--for",
        dest="seconds",
        type=float,
        metavar="SECONDS",
        help="answer after so long, and stop the command (default: wait for its end, or Ctrl-C)",
    )
    add(
        "--out",
        type=Path,
        default=Path("reports/watch"),
        metavar="DIR",
        help="where the page and table.json go (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> ExitCode:
    command = args.command[args.command[:1] == ["--"] :]
    if bool(command) == (args.pid is not None):
        raise UsageError("give a command after `--`, or else --pid")
    if args.seconds is not None and not 0 < args.seconds < math.inf:
        raise UsageError(f"--for must be a positive number of seconds, not {args.seconds}")
    check_folder(args.out)
    outlet.close()
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(contextlib.closing(Signals([*PASSED_ON, signal.SIGCHLD])))
        notebooks = stack.enter_context(Notebooks(command[:1]))
        if command:
            session = _start(*notebooks.command(command), signals, stack)
        else:
            running = Running(args.pid)
            session = Session(running, name_of(running.command), signals, Listener(""))
        if available_cores() > 1:  # while the program runs, and neither before nor after it
            threading.Thread(target=importlib.import_module, args=[PUBLISH], daemon=True).start()
        outcome = notebooks.in_cells(session.watch(args.seconds or math.inf))
    outcome = replace(outcome.reworded(mask), scenario=mask(outcome.scenario))
    _say(f"\n{watched.describe(outcome)}")
    return _publish(outcome, session.seen, args.out)


def _publish(outcome: Outcome, seen: Identity, out: Path) -> ExitCode:
    publish = importlib.import_module(PUBLISH).publish
    from leakmatrix.results.store import CellResult

    now = datetime.now(UTC)
    result = CellResult(cell=Axes(id="watch"), date=now, outcomes=(outcome,), identity=seen)
    try:
        publish([], out, more=[(result, None)], show=False)
        _say(f"  timeline: {out / PAGE}")
    except (OSError, LeakmatrixError) as error:  # the answer stands
        console.warn(f"the page could not be written: {error}")
        return exit_code([outcome]) or ExitCode.UNDECIDED
    return exit_code([outcome])


def _say(text: str) -> None:
    """Standard output is the program's."""
    print(printable(mask(text)), file=sys.stderr, flush=True)


def _start(
    command: list[str], start: str | None, signals: Signals, stack: contextlib.ExitStack
) -> "Session":
    foreground.check_command(command)
    folder = stack.enter_context(plain_path(str(toolkit())))
    files, listener = stack.enter_context(foreground.shared_files()), Listener(folder)
    more = {**listener.variables, "LEAKMATRIX_JOURNAL": files.variables["LEAKMATRIX_JOURNAL"]}
    variables = foreground.variables_for(Setting(folder, protocol.Job()).library, more)
    job = stack.enter_context(contextlib.closing(Job(command, variables, start)))
    return Session(job, name_of(command), signals, listener, files)


class Session:
    def __init__(
        self,
        target: Job | Running,
        name: str,
        signals: Signals,
        listener: Listener,
        files: Scratch | None = None,
    ) -> None:
        self._target, self._name, self._signals = target, name, signals
        self._listener, self._files = listener, files
        self._kills, self._line = kills_for_memory(), LiveLine()
        self._was_signalled = False
        self.seen = Identity(machine=os.uname().machine)

    def watch(self, seconds: float) -> Outcome:
        try:
            with contextlib.closing(self._listener.socket):
                outcome, has_ended = self._measure(seconds)
        except Exception as error:  # the job is worth more than our answer
            self._line.clear()
            if os.environ.get("LEAKMATRIX_TRACEBACK"):
                traceback.print_exc()
            reason = f"leakmatrix failed, and left the program to itself: {error!r}"
            _say(reason)
            outcome = Outcome(self._name, "error", reason=reason)
            has_ended = isinstance(self._target, Running) or self._follow(None, seconds) is not None
        if isinstance(self._target, Running):
            return replace(outcome, notes=(*outcome.notes, FROM_OUTSIDE), unseen={})
        if self._was_signalled or not has_ended:
            self._target.stop(self._signals, _say, was_signalled=self._was_signalled)
        return outcome

    def _measure(self, seconds: float) -> tuple[Outcome, bool]:
        setting = Setting("", protocol.Job())
        readers = [kind(setting) for kind in (Host, Layer, Device, Told)]
        for reader in readers:
            reader.begin()
        watcher = Watcher(self._listener, self._target.tree, setting, readers, self._files)
        if card := watcher.card:
            self.seen = replace(self.seen, gpu=card.name, driver=card.driver)
        try:
            code = self._follow(watcher, seconds)
        finally:
            self._line.clear()
            watcher.close(has_ended=self._target.poll() is not None and not self._was_signalled)
        ending = Ending() if code is None else Ending.of(code, self._kills)
        return conclude(self._name, watcher, ending, MUST_SEE), code is not None

    def _follow(self, watcher: Watcher | None, seconds: float) -> int | None:
        """The program's exit code, or None if the time is over or a signal says to stop."""
        due = 1.0
        while not self._was_signalled:
            code = self._target.poll()
            if numbers := self._signals.take():
                self._was_signalled = bool(set(numbers) & set(STOPS))
                if isinstance(self._target, Job):
                    self._target.pass_on(numbers)
                continue
            age = time.monotonic() - self._listener.began
            if code is not None or age >= seconds:
                return code
            if not watcher:
                time.sleep(0.05)
                continue
            watcher.attend([self._signals.descriptor])
            if self._line.is_on and age >= due:
                started = time.thread_time()
                self._line.show(watched.status(conclude(self._name, watcher, Ending(), MUST_SEE)))
                due = age + max(1, 200 * (time.thread_time() - started))
        return None
