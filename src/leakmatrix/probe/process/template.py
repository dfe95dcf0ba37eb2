"""Starts a file once, and forks its other entries from a copy of that start.

Each still has a process of its own, which no other entry has touched. worker/forking.py is the
other side, and says when a fork is safe.
"""

from __future__ import annotations

import json
import os
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, NamedTuple

from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.scratch import scratch_for
from leakmatrix.probe.process.subject import Subject, launch
from leakmatrix.probe.process.tree import Tree
from leakmatrix.probe.worker.forking import WANTED

PATIENCE = 8  # seconds for a fork; the host ends a probe that stays silent


class Fork:
    """A child of the probe that `Popen` did not start."""

    def __init__(self, pid: int, stdout: IO[bytes]) -> None:
        self.pid = pid
        self.stdout: IO[bytes] | None = stdout
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode


class Copy(NamedTuple):
    """A process that waits to be forked, and what its forks share with the one it came from."""

    pid: int
    channel: socket.socket
    output: int
    root: str  # of the scratch folders, whose names it has learnt
    read: set[str]  # the files of its start


def _fork(parent: socket.socket, entry: int) -> tuple[int, socket.socket] | None:
    """The pid and the channel of a new fork of the process at the other end."""
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            socket.send_fds(parent, [b"%d" % entry], [theirs.fileno()])
        ours.settimeout(PATIENCE)
        with ours.makefile("rb", buffering=0) as answers:
            pid = json.loads(answers.readline())["pid"]
    except (OSError, ValueError, KeyError):
        ours.close()
        return None
    ours.settimeout(None)
    return pid, ours


class Template:
    def __init__(self) -> None:
        self.entry = 0  # the place of the one to start next
        self.start_up = 0.0  # the seconds that a whole start takes, once they are known
        self.has_forked = False  # for the last subject
        self._copy: Copy | None = None

    @contextmanager
    def launch(
        self, command: Sequence[str], variables: Mapping[str, str], tree: Tree, memory: int
    ) -> Iterator[Subject]:
        with ExitStack() as stack:
            subject = self._copy and self._forked(self._copy, variables, tree, memory, stack)
            self.has_forked = bool(subject)
            if not subject:
                stack.close()
                self.close()
                variables = {**variables, WANTED: "1"}
                subject = stack.enter_context(launch(command, variables, tree, memory))
            subject.on_offer = partial(self._take, tree)
            yield subject

    def _forked(
        self, copy: Copy, variables: Mapping[str, str], tree: Tree, memory: int, stack: ExitStack
    ) -> Subject | None:
        scratch = stack.enter_context(scratch_for(variables, copy.root))
        scratch.inherited = copy.read
        stack.callback(tree.kill)
        output = stack.enter_context(open(os.dup(copy.output), "rb", 0))  # noqa: SIM115
        output.read()  # the last words of the entry before
        if not (made := _fork(copy.channel, self.entry)):
            return None
        pid, channel = made
        stack.enter_context(channel)
        return Subject(Fork(pid, output), channel, tree, memory, scratch)

    def _take(self, tree: Tree, subject: Subject, channel: socket.socket, output: int) -> None:
        """Answer an offer. The process has looked at itself, and this looks at what is outside."""
        gauge = gauges.read(subject.pid)
        has_runtime = not gauge or gauge.layer_attached or gauge.cuda_state
        if has_runtime or tree.pids() != [subject.pid] or not subject.scratch.is_unused():
            channel.sendall(b"no")
        elif made := _fork(channel, self.entry):
            self.close()
            scratch = subject.scratch
            self._copy = Copy(*made, os.dup(output), scratch.root, scratch.read_so_far())
            tree.spare(self._copy.pid)
            subject.send_inputs()  # no fork will read them again

    def close(self) -> None:
        if copy := self._copy:
            self._copy = None
            os.close(copy.output)
            with copy.channel, suppress(ChildProcessError):
                if not os.waitpid(copy.pid, os.WNOHANG)[0]:
                    os.kill(copy.pid, signal.SIGKILL)
                    os.waitpid(copy.pid, 0)
