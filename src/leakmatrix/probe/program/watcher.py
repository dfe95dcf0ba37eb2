"""Follows every process of a running program, and disturbs none."""

from __future__ import annotations

import contextlib
import marshal
import os
import selectors
import socket
import struct
import time
from collections.abc import Sequence

from leakmatrix.hardware.host import memory_left
from leakmatrix.model.meters import MIB, Reading
from leakmatrix.probe.meters.base import Process, Reader, Setting, View
from leakmatrix.probe.meters.cuda import Counts
from leakmatrix.probe.meters.device import Card, Device
from leakmatrix.probe.meters.files import Files
from leakmatrix.probe.meters.host import Host
from leakmatrix.probe.meters.opencl import Layer
from leakmatrix.probe.process.scratch import Scratch
from leakmatrix.probe.process.tree import Tree, field, is_bare_copy, read_proc
from leakmatrix.probe.program.processes import Watched
from leakmatrix.probe.traces import keep_timelines
from leakmatrix.probe.verdict.timeline import Room, Sample, Timeline

AGENT = "leakmatrix/probe/program/inside/agent.py"
SOONEST, LATEST = 0.01, 0.2  # seconds between readings from outside: a 32nd of the run
SHARE = 0.01  # of a core, for each kind of reading that may be dear
SILENT = 0.5  # seconds after which an agent is taken to be locked out by native code
MOST_ENDED = 16
UNLISTED = 64 * MIB  # of the card were taken, and by no process that the driver names as ours
ALL = "all its processes"


class Listener:
    """Where the agents report. It is opened before the program starts."""

    def __init__(self, toolkit: str) -> None:
        address = f"leakmatrix-{os.urandom(8).hex()}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.bind(f"\0{address}")
        self.socket.listen(socket.SOMAXCONN)
        self.socket.setblocking(False)
        self.variables = {
            "LEAKMATRIX_WATCHER": address,
            "LEAKMATRIX_AGENT": os.path.join(toolkit, AGENT),
        }
        self.began = time.monotonic()


class Watcher:
    def __init__(
        self,
        listener: Listener,
        tree: Tree,
        setting: Setting,
        readers: Sequence[Reader],
        scratch: Scratch | None,
    ) -> None:
        self._listener, self._tree, self._scratch = listener, tree, scratch
        self.readers = readers
        self._of_one = [each for each in readers if isinstance(each, (Host, Layer, Counts))]
        self._of_all = [Host(setting), Files(setting)]
        for reader in self._of_all:
            reader.begin()
        self.card: Card | None = next(each.card for each in readers if isinstance(each, Device))
        self.living: dict[int, Watched] = {}
        self.ended: list[Watched] = []  # those that lived longest
        self.whole = Timeline(ALL)
        self.has_had_several = False
        self.peaks: Reading = {}  # of the sums over the living
        self._first_free = self._least_free = self.card.free() if self.card else None
        self._selector = selectors.PollSelector()
        self._selector.register(listener.socket, selectors.EVENT_READ)
        self._due = self._whole_due = self._room_due = 0.0
        self._room = Room(1 << 62, "")

    @property
    def age(self) -> float:
        return time.monotonic() - self._listener.began

    def is_unlisted(self) -> bool:
        taken = (self._first_free or 0) - (self._least_free or 0)
        return bool(self.card and not self.card.is_proven and taken > UNLISTED)

    def attend(self, wake: Sequence[int] = ()) -> None:
        """Take the readings that are due, then wait for an agent or for one of these."""
        if self.age >= self._due:
            started = time.thread_time()
            self._read()
            cost = time.thread_time() - started
            self._due = self.age + max(min(LATEST, max(SOONEST, self.age / 32)), 10 * cost)
            if self.age > 5:
                self._due = max(self._due, self.age + min(2, cost / SHARE))
        for descriptor in wake:
            self._selector.register(descriptor, selectors.EVENT_READ)
        try:
            self._receive(min(LATEST, max(0, self._due - self.age)))
        finally:
            for descriptor in wake:
                self._selector.unregister(descriptor)

    def close(self, *, has_ended: bool) -> None:
        """Take in what is on its way. Nothing later counts."""
        give_up = time.monotonic() + 1
        while self._receive(0) and time.monotonic() < give_up:
            pass
        for each in self.living.values():
            each.timeline.is_over = has_ended
        self.whole.is_over = has_ended
        keep_timelines(each.timeline for each in (*self.living.values(), *self.ended))
        for key in [*self._selector.get_map().values()]:
            key.fileobj.close()  # type: ignore[union-attr]

    def _receive(self, timeout: float) -> bool:
        events = [key for key, _ in self._selector.select(timeout)]
        for key in events:
            if key.fileobj is self._listener.socket:
                self._accept()
            elif key.data:
                self._hear(key)
        return bool(events)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            line, _ = self._listener.socket.accept()
            peer = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid, user, _ = struct.unpack("3i", peer)
            if user != os.getuid() and pid not in self._tree.pids():
                line.close()
                return
            line.setblocking(False)
            self._selector.register(line, selectors.EVENT_READ, [pid, None])

    def _hear(self, key: selectors.SelectorKey) -> None:
        line: socket.socket = key.fileobj  # type: ignore[assignment]
        for _ in range(64):
            try:
                data = line.recv(1 << 16)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self._selector.unregister(line)
                line.close()
                return
            message = marshal.loads(data)
            if not key.data[1]:
                started = memoryview(message.get("gauge", bytes(8))).cast("q")[0]
                key.data[1] = self._watched(key.data[0], started)
            key.data[1].hear(message, self._of_one)

    def _watched(self, pid: int, started: int) -> Watched:
        """A process that execs is another from then on."""
        known = self.living.get(pid)
        if known and started in (0, known.started):
            return known
        for each in self.ended:
            if started and (each.pid, each.started) == (pid, started):
                return each
        if known:
            self._end(pid)
        parent = self.living.get(field(read_proc(pid, "status"), b"PPid"))
        new = self.living[pid] = Watched(pid, started, parent, self._listener.began)
        return new

    def _end(self, pid: int) -> None:
        ended = self.living.pop(pid)
        ended.timeline.is_over = True
        self.ended.append(ended)
        if len(self.ended) > MOST_ENDED:
            older = self.ended[: -MOST_ENDED // 4]  # the newest may have more to say
            self.ended.remove(min(older, key=lambda each: each.timeline.track.seconds))

    def _read(self) -> None:
        now, processes = self.age, []
        pids = self._tree.pids()
        if pids and now >= self._room_due:
            self._room, self._room_due = Room(*memory_left(pids[0])), now + min(1, now / 4)
        free = self.card.free() if self.card else None
        if free is not None and self._least_free is not None:
            self._least_free = min(self._least_free, free)
        for pid in pids:
            process = Process(pid)
            if field(process.status, b"VmSize") and not (is_bare_copy(pid) and not process.gauge):
                processes.append(process)
                self._read_one(process, now, free)
        for pid in self.living.keys() - {process.pid for process in processes}:
            self._end(pid)
        is_aside = any(each.is_aside for each in self.living.values())
        if processes and now >= self._whole_due and not is_aside:
            started = time.thread_time()
            self._read_whole(processes, now)
            self._whole_due = now + (time.thread_time() - started) / SHARE

    def _read_one(self, process: Process, now: float, free: int | None) -> None:
        watched = self.living.get(process.pid)
        if not (watched and watched.told and (watched.is_aside or now - watched.heard < SILENT)):
            watched = self._watched(process.pid, process.gauge.started if process.gauge else 0)
            is_read = process.gauge or not watched.started  # else it is stopped, or on its way out
            if is_read and not watched.told.get("last"):
                watched.read(process, self._of_one, self.age)
        if self.card and self.card.per_process:
            watched.on_card = self.card.used([process.pid])
            self.card.is_proven |= bool(watched.on_card)  # the driver knows it by our number
        watched.note_room(self._room, free)
        if (age := watched.timeline.track.seconds) >= watched.next_survey and age > 0.05:
            watched.survey(self.readers)
            watched.next_survey = age + min(30, age / 2)

    def _read_whole(self, processes: list[Process], now: float) -> None:
        """What no one process shows: files, pages that workers copy, and workers that pile up."""
        view = View(
            [Process(each.pid, lambda _: None) for each in processes], {}, scratch=self._scratch
        )
        host, files = (reader.read(view) for reader in self._of_all)
        own = sum(each.told.get("own", {}).get("resident", 0) for each in self.living.values())
        reading = {**files, "resident": host["resident"] - own, "threads": host["threads"]}
        if self.card and not self.card.per_process:
            reading["device"] = self.card.used(())
        on_card = reading.get("device") or sum(each.on_card for each in self.living.values())
        for meter, size in (("resident", reading["resident"]), ("device", on_card)):
            self.peaks[meter] = max(size, self.peaks.get(meter, 0))
        self.has_had_several |= len(processes) > 1
        self.whole.track.add(Sample(now, {meter: size for meter, size in reading.items() if size}))
        self.whole.limits["resident"] = self._room._replace(left=self._room.left + host["resident"])
