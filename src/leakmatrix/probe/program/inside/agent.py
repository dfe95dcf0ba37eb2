"""Takes readings inside a watched Python, in a thread of its own, and sends them to the watcher.

native/agent.c runs this file before the program starts, and supplies `NATIVE`. The program must not
notice: our modules stay out of sys.modules, and at the start only built-in ones are imported.
Whichever thread first imports `threading` becomes its main thread, so nothing here does.
"""

from __future__ import annotations

import _thread
import atexit
import builtins
import marshal
import posix
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from leakmatrix.probe.program.inside.hunt import Hunt

    NATIVE: dict[str, Any] = {}

TOOL = 4  # of sys.monitoring: one that no debugger, profiler or coverage tool is given
READING, CREDIT = 0.004, 0.012  # of the time may go to readings, and so many seconds at once
COUNTING = 0.008  # and to counting rounds
WAITING = 5  # times those, in a program that mostly waits or that we drive
HANDOVER = 5e-5  # seconds that a reading costs the program beyond its own work
IMPORTING = 3  # seconds that one module may take to load
OBJECTS_OVER_BLOCKS = 4  # our work's small objects take at most so many times its blocks' bytes
HEAP = 1  # in a gauge's answer
MAY_POOL = {"ctypes", "torch", "cupy", "jax", "tinygrad", "pyarrow"}  # most others bring the first
ENOMEM = 12
FUNCTION, LIBRARY_LOOP = 1, 2  # as native/rounds.c has them
RELAXED = 2  # CUstreamCaptureMode
# What our lazily loaded modules import. A file of the program's with such a name would be run.
NEEDED = "array collections contextlib copyreg enum functools keyword mmap operator re reprlib"
NEEDED += " ctypes struct types typing warnings weakref"

_modules: dict[str, Any] = {}


def load(name: str, *rest: Any) -> Any:
    """Import as usual, but keep our modules apart from a leakmatrix that the program may have."""
    if not name.startswith("leakmatrix."):
        return builtins.__import__(name, *rest)
    if name not in _modules:
        module = type(sys)(name)
        module.__file__ = f"{__file__.rpartition('/leakmatrix/')[0]}/{name.replace('.', '/')}.py"
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": load}
        with sys.modules["_io"].FileIO(module.__file__) as file:
            exec(compile(file.read(), module.__file__, "exec", dont_inherit=True), vars(module))
        _modules[name] = module
    return _modules[name]


def _may_load() -> bool:
    names = [name for name in NEEDED.split() if name not in sys.modules]
    folders = [each or "." for each in sys.path[:2] if "/lib/python3" not in each]
    return not any(posix.access(f"{f}/{name}.py", 0) for f in folders for name in names)


def _kib(status: bytes, name: bytes) -> int:
    return 1024 * int((status.partition(name)[2] or b"0").split(None, 1)[0])


class Agent:
    def __init__(self) -> None:
        self.began = self._refilled = time.monotonic()
        self.lost = 0.0  # seconds for which our own work has held the program up
        self.is_driven = b"LEAKMATRIX_AS_IS" not in posix.environ  # its speed does not matter
        self._credit, self._least_gap, self._own_cpu = CREDIT, 0.0, 0.0
        self._recent: list[tuple[int, float]] = []  # the last readings: their place and cost
        self._load, self._is_waiting = (self.began, time.process_time()), False
        self._own = dict.fromkeys(("heap", "resident", "mapped"), 0)  # what that work has kept
        self._peak = self._own_peak = self._fds = 0
        self._pools: Any = None
        self._slow: dict[str, Any] = {}  # what is read only now and then
        self._next_slow = 0.0
        self._busy = _thread.allocate_lock()
        self._is_over = False
        self._hunt: Hunt = load("leakmatrix.probe.program.inside.hunt").Hunt(self)

    def run(self) -> None:
        was_forced = False
        while not self._is_over:
            forced = self.is_driven or self._hunt.wants_rounds()
            if forced and not was_forced and sys.version_info >= (3, 12):
                sys.monitoring.restart_events()
            was_forced = forced
            # A reading by the clock is taken only if no round's end has brought one.
            wait = max(1.5 * self._least_gap, min(0.15, (time.monotonic() - self.began) / 20), 0.01)
            wait = max(wait, 0.05 * _importing())
            ended = NATIVE["next_round"](
                wait, self._least_gap, 1 if forced else COUNTING * self._slack()
            )
            with self._busy:
                try:  # noqa: SIM105
                    self._step(ended)
                except MemoryError:  # the program may yet recover
                    pass
            del ended

    def _slack(self) -> float:
        now, (then, cpu_then) = time.monotonic(), self._load
        if now - then > 0.2:
            self._load = now, time.process_time()
            self._is_waiting = self._load[1] - cpu_then < (now - then) / 2
        return WAITING if self._is_waiting or self.is_driven else 1

    def finish(self) -> None:
        """At the program's end, in its main thread."""
        NATIVE["stop_counting"]()
        if self._busy.acquire(timeout=5) and not self._is_over:
            try:
                error, exhaustion = getattr(sys, "last_value", None), False
                if error is not None and getattr(error, "errno", None) in (None, ENOMEM):
                    exhaustion = load("leakmatrix.probe.worker.exhaustion").is_exhaustion(error)
                self._next_slow = 0
                message, levels = self._read()
                self.send({**message, "last": True, "exhausted": exhaustion})
                self._hunt.finish(levels)
            except Exception:  # which would be printed among the program's output
                pass

    def send(self, message: dict[str, Any]) -> None:
        self._is_over |= not NATIVE["send_message"](marshal.dumps(message, 2))

    def _step(self, ended: tuple[Any, int, int, int, int, float] | None) -> None:
        if self._pools is None and sys.modules.keys() & MAY_POOL and not _importing():
            self._pools = self.aside("worker.pools", lambda module: module.Pools()) or False
        started = self._own_cpu = time.thread_time()
        message, levels = self._read()
        if message["importing"] and ended and ended[2] == LIBRARY_LOOP:
            ended = None
        if ended:
            code, born, kind, line, count, even = ended
            line = code.co_firstlineno if kind == FUNCTION else line
            message["loop"] = born, kind, code.co_filename, line, count, even
        self.send(message)
        cost = time.thread_time() - started + HANDOVER
        self.lost += cost
        place = ended[1] if ended else 0
        is_large = self._hunt.note(place, levels, message["importing"])
        self._pace(place, cost, is_free=is_large or message["importing"])

    def _pace(self, place: int, cost: float, *, is_free: bool) -> None:
        """Once the credit is spent, the places that are being read share what is earned."""
        now, share = time.monotonic(), READING * self._slack()
        credit = self._credit + (now - self._refilled) * share - cost * (not is_free)
        self._credit, self._refilled = min(CREDIT, max(-CREDIT, credit)), now
        self._recent = [*self._recent[-11:], (place, cost)]
        places, costs = zip(*self._recent)
        self._least_gap = (
            0 if credit > 0 else len({*places}) * sorted(costs)[len(costs) // 2] / share
        )

    def _host(self) -> tuple[dict[str, Any], dict[str, int]]:
        """The start of a message, and the levels with our own work in them."""
        gauge, status, objects, fds = NATIVE["read_process"]()
        counts, self._fds = memoryview(gauge).cast("q"), self._fds if fds < 0 else fds
        levels = {
            "heap": counts[HEAP] + objects,
            "resident": _kib(status, b"RssAnon:") + _kib(status, b"RssShmem:"),
            "mapped": _kib(status, b"VmSize:"),
        }
        status = status[status.find(b"\nVmPeak") : status.find(b"\nSigQ")]
        message = {"gauge": gauge, "status": status, "objects": objects, "fds": self._fds}
        return message, levels

    def _read(self) -> tuple[dict[str, Any], dict[str, int]]:
        pools = self._read_pools() if self._pools else {}
        message, levels = self._host()
        heap, opencl = NATIVE["take_marks"]()
        levels = {meter: level - self._own[meter] for meter, level in levels.items()}
        heap = max(heap + message["objects"] - self._own["heap"], levels["heap"])
        message["highs"], self._peak = {"heap": heap, "cl-bytes": opencl}, max(self._peak, heap)
        code = _kib(message["status"], b"RssFile:")
        spent, _, pauses = NATIVE["counting"]()
        message.update(self._slow, at=time.monotonic(), lost=self.lost + spent, pauses=pauses)
        message.update(cpu=time.process_time() - self._own_cpu, importing=_importing())
        message.update(pools=pools, own=self._own, own_peak=self._own_peak, heap_peak=self._peak)
        return message, {**levels, "pool": sum(pools.values()), "fds": self._fds, "code": code}

    def _read_pools(self) -> dict[str, int]:
        # Or a call from this thread could spoil a graph that the program is capturing.
        if cuda := _modules["leakmatrix.probe.worker.pools"]._cuda():
            ctypes = sys.modules["ctypes"]
            cuda.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(RELAXED)))
        used: dict[str, int] = self._pools.read()
        if (now := time.monotonic()) >= self._next_slow:
            self._next_slow = now + 0.5
            self._slow = {
                "reserved": self._pools.reserved(),
                "pool_peak": sum(most for _, most in self._pools.marks().values()),
                "blind": self._pools.blind(),
            }
        return used

    def aside(self, module: str, work: Callable[[Any], Any]) -> Any:
        """Do dear work with one of the probe's modules, and keep it out of the readings."""
        NATIVE["hold_threads"]()
        self.send({"aside": True})
        started, (first, before) = time.monotonic(), self._host()
        NATIVE["turn_aside"]()
        try:
            return work(load(f"leakmatrix.probe.{module}")) if _may_load() else None
        except Exception:  # such as a container that another thread has changed meanwhile
            if b"LEAKMATRIX_TRACEBACK" in posix.environ:
                sys.__excepthook__(*sys.exc_info())
            return None
        finally:
            self._own_peak = NATIVE["turn_aside"]()
            last, after = self._host()
            # The program goes on meanwhile, so a difference may be mostly its own.
            objects = self._own["heap"] + last["objects"] - first["objects"]
            self._own = {m: max(0, own + after[m] - before[m]) for m, own in self._own.items()}
            # The gauge has left our blocks out already.
            self._own["heap"] = max(0, min(objects, OBJECTS_OVER_BLOCKS * self._own_peak))
            self.lost += time.monotonic() - started


def _importing() -> bool:
    """A module whose import lasts without further imports is where the program does its work."""
    is_locked = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", None)
    return bool(time.monotonic() - NATIVE["counting"]()[1] < (IMPORTING if is_locked else 0.02))


def _before_fork() -> None:
    """Python warns a script that forks while it has threads, and would count our two."""
    is_shown = sys._getframe().f_back and sys._getframe(1).f_globals.get("__name__") == "__main__"
    if is_shown and _kib(NATIVE["read_process"]()[1], b"Threads:") <= 3 * 1024 and _may_load():
        load("warnings").filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)


def main() -> None:
    agents: list[Agent] = []

    def begin() -> None:
        try:
            agents[:] = [Agent()]
            NATIVE["start_thread"](agents[0].run)
        except Exception:
            agents.clear()

    begin()
    posix.register_at_fork(after_in_child=begin)
    atexit.register(lambda: agents[0].finish() if agents else None)
    if sys.version_info >= (3, 12):
        posix.register_at_fork(before=_before_fork)
        monitoring, events = sys.monitoring, sys.monitoring.events
        monitoring.use_tool_id(TOOL, "leakmatrix")
        monitoring.register_callback(TOOL, events.JUMP, NATIVE["on_jump"])
        monitoring.register_callback(TOOL, events.PY_START, NATIVE["on_call"])
        monitoring.set_events(TOOL, events.JUMP | events.PY_START)


if "NATIVE" in globals():
    main()
