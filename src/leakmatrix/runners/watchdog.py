"""Keeps running programs in hand: none may fall silent for ever, or outlive a stop."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from leakmatrix.errors import LeakmatrixError
from leakmatrix.secret import mask

SILENCE = 120  # seconds; the probe sends a heartbeat far more often
LOG_BYTES = 16_000
_TICK = 0.1


class Stopped(Exception):
    """The run is being stopped. Nothing is to be stored, and nobody is to blame."""


class Broken(LeakmatrixError):
    """A program in a cell ended badly."""

    def __init__(self, message: str, log: bytes = b"") -> None:
        super().__init__(message)
        self.log = mask(log[-LOG_BYTES:].decode(errors="replace"))


class Watchdog:
    def __init__(self, silence: float = SILENCE) -> None:
        self._silence = silence
        self._stopping = False
        self._running = 0
        self._change = threading.Condition()

    def check(self) -> None:
        if self._stopping:
            raise Stopped

    @contextmanager
    def running(self) -> Iterator[None]:
        """`stop` waits for the end of this block, in which a program starts and is cleared away."""
        with self._change:
            self.check()
            self._running += 1
        try:
            yield
        finally:
            with self._change:
                self._running -= 1
                self._change.notify_all()

    def stop(self) -> None:
        with self._change:
            self._stopping = True
            self._change.wait_for(lambda: not self._running, timeout=30)

    def follow(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Pass on `chunks`, which may block for ever, until they end, fall silent or we stop."""
        inbox: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()

        def pump() -> None:
            try:
                for chunk in chunks:
                    inbox.put(chunk)
                inbox.put(None)
            except Exception as error:
                inbox.put(error)

        threading.Thread(target=pump, daemon=True).start()
        quiet = 0.0  # counted in ticks, so that a suspended machine does not look silent
        while quiet < self._silence:
            self.check()
            try:
                item = inbox.get(timeout=_TICK)
            except queue.Empty:
                quiet += _TICK
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            quiet = 0
            yield item
        raise Broken(f"the probe sent nothing for {self._silence:g} s")
