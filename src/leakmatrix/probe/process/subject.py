"""A process under measurement: its start, the step protocol, its limits and its end."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, Protocol

from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.outlet import keep_alive, send
from leakmatrix.probe.process.scratch import Scratch, scratch_for
from leakmatrix.probe.process.tree import (
    Tree,
    is_bare_copy,
    mapped_files,
    resident_bytes,
    signal_of,
    unique_bytes,
)
from leakmatrix.probe.worker.loop import BOUNDED, PROVE, RELEASE, UNFREEZE

LOG_BYTES = 8000
WATCH_EVERY = 0.02  # seconds
MOST_LINE_BYTES = 1 << 20
RAISE = "raise it with --memory, `memory` in the matrix, or @scenario(memory=...)"

# The channel arrives as standard input and moves to descriptor 3. The kernel's out-of-memory
# killer is asked to take the scenario before the probe.
LAUNCH = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj; exec "$@" 3<&0 </dev/null'


class Failed(Exception):
    """The process ended, broke the protocol or passed a limit."""


class OutOfResources(Failed):
    """It failed for want of memory, descriptors, threads or disk space."""


class Skipped(Exception):
    """A requirement of the scenario is not met."""


def fate_of(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"was killed ({signal.strsignal(-code)})"


def python_command(module: str, *arguments: str) -> list[str]:
    """A command that runs `main` of one of the probe's modules in the cell's interpreter."""
    return [sys.executable, "-c", f"from leakmatrix.probe.{module} import main; main()", *arguments]


class Child(Protocol):
    pid: int
    stdout: IO[bytes] | None

    def poll(self) -> int | None: ...


class Subject:
    def __init__(
        self,
        process: Child,
        channel: socket.socket,
        tree: Tree,
        memory: int,
        scratch: Scratch,
    ) -> None:
        assert process.stdout
        self.pid = process.pid
        self.started = time.monotonic()
        self.timeout = 60.0
        self.memory = memory
        self.scratch = scratch
        self.is_python = False  # worker/loop.py runs the steps, and takes its further orders
        self.found_garbage: bool | None = None  # in its last collection, if it can tell
        self.told: dict[str, Any] = {}  # the latest of each thing that it said beside its answers
        self.steps = 0
        self.own_heap = 0  # as a language with its own heap last reported it
        # Answers its offer to be copied, given its channel and its output.
        self.on_offer: Callable[[Subject, socket.socket, int], None] | None = None
        self._process, self._channel, self._tree = process, channel, tree
        self._output = process.stdout.fileno()
        self._log = self._received = b""
        self._watched = self._next_count = self.started
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)
        self._poll.register(self._output, select.POLLIN)
        self._poll.register(sys.stdout, 0)  # tells only that the host has gone
        os.set_blocking(self._output, False)

    @property
    def log(self) -> str:
        self._drain()
        return self._log.decode(errors="replace")

    def order(self, *counts: int) -> None:
        """Run so many steps, for each count in turn. A count of 0 collects garbage."""
        with contextlib.suppress(ConnectionError):  # reading will tell why
            self._channel.sendall(b"".join(b"%d\n" % count for count in counts))
        for count in counts:
            while isinstance(reply := self.receive(), dict):
                self.told.update(reply)
            if not isinstance(reply, int):
                raise Failed(f"the program answered {reply!r}, not a number of bytes")
            self.own_heap, self.is_python = reply, "python" in self.told
            if not self.steps:
                self.scratch.end_set_up()
            self.steps += max(0, count)
        if counts[-1] == 0:
            in_children = [gauges.collect(pid) for pid in self._children()]
            self.found_garbage = any(in_children) or self.told.get("garbage")
        self._check_children()

    def idle(self, seconds: float) -> None:
        """Give no order for so long, and keep to the limits all the same."""
        until = time.monotonic() + seconds
        while time.monotonic() < until and self._wait():
            pass

    def release(self) -> None:
        """Let a command go on that waits for a line on its channel."""
        self._channel.sendall(b"\n")

    def attend(self, wait: Callable[[list[int]], object]) -> int | None:
        """For a program that takes no orders: keep its log and limits. Gives its exit code, if any.

        `wait` is given the descriptor on which its output comes.
        """
        wait([self._output] if self._drain() else [])
        if any(descriptor == sys.stdout.fileno() for descriptor, _ in self._poll.poll(0)):
            raise SystemExit("the host has gone")
        self._watch()
        return self._process.poll()

    def _children(self) -> list[int]:
        return [pid for pid in self._tree.pids() if pid != self.pid]

    def _check_children(self) -> None:
        """A child that crashes has not done its work, so a flat reading would mean nothing."""
        number = self.scratch.crash()
        if number and "checks_children" not in self.told:  # as a framework with death tests does
            raise Failed(f"a child process crashed ({signal.strsignal(number)})")

    def unfreeze(self) -> None:
        """Let the collector see every object again, as it does outside a measurement."""
        for pid in self._children():
            gauges.unfreeze(pid)
        if self.is_python:
            self.order(UNFREEZE, 0)

    def bounded(self) -> list[dict[str, Any]]:
        """The scenario's containers that have a size limit. A program tells of none."""
        if self.is_python:
            self.order(BOUNDED)
        return list(self.told.get("bounded", []))

    def release_bounded(self) -> None:
        if self.is_python:
            self.order(RELEASE)

    def prove_pools(self) -> None:
        """After the last step, so that the proofs' allocations change nothing that is measured."""
        if self.is_python:
            self.order(PROVE)

    def receive(self) -> Any:
        while b"\n" not in self._received:
            if not self._wait():
                raise Failed(f"{self._fate()} before the measurement ended")
        line, _, self._received = self._received.partition(b"\n")
        try:
            message = json.loads(line)
        except ValueError:
            raise Failed(f"the program answered {line[:80]!r}, not a number of bytes") from None
        if self.on_offer and message == {"offer": True}:
            self.on_offer(self, self._channel, self._output)
            return self.receive()
        if isinstance(message, dict) and "skipped" in message:
            if self.steps:  # what was measured so far must not vanish in a skip
                raise Failed(f"a requirement failed after the first step: {message['skipped']}")
            raise Skipped(message["skipped"])
        if isinstance(message, dict) and "error" in message:
            raise (OutOfResources if message.get("exhausted") else Failed)(message["error"])
        return message

    def finish(self) -> None:
        """Let the scenario tear down, and see that it ends well."""
        if self._process.poll() is not None:  # and a fork of it went on answering
            raise Failed(f"{self._fate()} before the measurement ended")
        for pid in self._tree.pids():
            self.scratch.note_signal(signal_of(pid))
        self._check_children()
        self.send_inputs()
        self._channel.shutdown(socket.SHUT_WR)
        while self._wait():
            pass
        if self._received:
            self.receive()
            raise Failed("the program answered more often than it was asked")
        fate = self._fate()
        if self._process.poll():
            raise Failed(f"{fate} while tearing down")

    def send_inputs(self) -> None:
        mapped = (file.path for pid in self._tree.pids() for file in mapped_files(pid))
        if inputs := self.scratch.inputs(mapped):
            send(modules=tuple(inputs))

    def _wait(self) -> bool:
        """Take in whatever comes next. False when nothing more can come."""
        events = dict(self._poll.poll(WATCH_EVERY * 1000))
        if sys.stdout.fileno() in events:
            raise SystemExit("the host has gone")
        if self._output in events and not self._drain():
            self._poll.unregister(self._output)
        if self._channel.fileno() in events:
            try:
                data = self._channel.recv(1 << 16)
            except ConnectionError:
                return False
            self._received += data
            if len(self._received) > MOST_LINE_BYTES:
                raise Failed("the program wrote more than answers to descriptor 3")
            if not data:
                return False
        elif self._process.poll() is not None:  # a child may still hold the channel open
            return bool(select.select([self._channel], [], [], 0)[0])
        elif events:  # to wake for each line that a quick step prints would cost more than the step
            select.select([self._channel], [], [], 0.001)
        self._watch()
        return True

    def _watch(self) -> None:
        now = time.monotonic()
        if now - self._watched < WATCH_EVERY:
            return
        self._watched = now
        keep_alive()
        for number in self._tree.reap(but=self.pid):
            self.scratch.note_signal(number)
        if now - self.started > self.timeout:
            raise Failed(f"timed out after {self.timeout:g} s")
        if now >= self._next_count and resident_bytes(self._tree.pids()) > self.memory:
            pids = [self.pid, *(pid for pid in self._children() if not is_bare_copy(pid))]
            if resident_bytes([self.pid]) > self.memory or unique_bytes(pids) > self.memory:
                raise OutOfResources(f"passed the memory limit of {self.memory >> 20} MiB: {RAISE}")
            self._next_count = now + 20 * (time.monotonic() - now)  # that count is slow

    def _drain(self) -> bool:
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return True
        self._log = (self._log + data)[-LOG_BYTES:]
        return bool(data)

    def _fate(self) -> str:
        while (code := self._process.poll()) is None:
            self._drain()
            self._watch()
            time.sleep(0.001)
        return fate_of(code)


@contextlib.contextmanager
def launch(
    command: Sequence[str], variables: Mapping[str, str], tree: Tree, memory: int
) -> Iterator[Subject]:
    """Run a command in a scratch folder. Nothing that it starts or makes outlives the block."""
    ours, theirs = socket.socketpair()
    with ours, scratch_for(variables) as scratch, contextlib.ExitStack() as stack:
        try:  # a signal may stop the probe before Popen has returned
            with theirs:
                process = subprocess.Popen(
                    ["/bin/sh", "-c", LAUNCH, "sh", *command],
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=scratch.work,
                    env=scratch.variables,
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            yield Subject(process, ours, tree, memory, scratch)
        finally:
            tree.kill()
