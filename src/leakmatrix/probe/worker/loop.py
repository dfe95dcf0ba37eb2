"""The measured process: runs steps when told to.

Beside the step protocol (docs/scenarios.md) it sends lines of JSON: the file's scenarios, that it
is Python, what a collection found, or why it stops. It imports little, since it starts once for
every scenario.
"""

from __future__ import annotations

import gc
import json
import os
import threading
import types
from collections.abc import Callable
from itertools import chain, repeat

from leakmatrix.probe.worker import bounded, leftovers  # not later, when they would read as a jump
from leakmatrix.probe.worker.exhaustion import is_exhaustion
from leakmatrix.probe.worker.inside import Inside
from leakmatrix.probe.worker.scenarios import Program, Unmet, drains

CHANNEL = 3
UNFREEZE, BOUNDED, RELEASE, PROVE = -1, -2, -3, -4  # orders beside the counts of steps


class Misfit(Exception):
    """The file is no scenario, or breaks the form."""


def tell(**message: object) -> None:
    os.write(CHANNEL, json.dumps(message, default=str).encode() + b"\n")


def _first(step: Callable[[], object]) -> None:
    """Run the first step, and refuse one that only hands its work back."""
    result = step()
    if isinstance(result, (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)):
        raise Misfit("step() returned a generator or coroutine, so its body never ran")
    if isinstance(result, Program) or (
        isinstance(result, types.FunctionType) and result.__qualname__.startswith("step.<locals>")
    ):
        raise Misfit("step() returned the real step, which never ran: mark it with @scenario")


def _tracked() -> int:
    """The collector's objects, but for tuples and dicts, which it may drop while they live."""
    # No bytecode runs while a list is held, so no other thread finds its half-built tuple shared.
    kinds = map(type, chain.from_iterable(map(gc.get_objects, range(3))))
    return list(map(issubclass, kinds, repeat((tuple, dict)))).count(False)


def _collect() -> bool | None:
    """Whether there was garbage. None where a library's callback may have freed some of its own."""
    before = _tracked()
    # gc's own count leaves out cycles that a finalizer breaks.
    if gc.collect() or _tracked() < before:
        return True
    return None if gc.callbacks else False


def serve(step: Callable[[], object]) -> None:
    """Answer the step protocol until the probe closes the channel."""
    failures: list[BaseException] = []
    threading.excepthook = lambda caught: failures.extend(
        [caught.exc_value] if isinstance(caught.exc_value, Exception) else []
    )
    tell(python=True)
    inside = Inside(step)
    began = frozen = False
    connections: list[object] = []
    with open(CHANNEL, "rb", closefd=False) as orders:
        for line in orders:
            count = int(line)
            if count > 0:
                if not began:
                    _first(step)
                    began, count = True, count - 1
                for _ in range(count):
                    step()
                for drain in drains:
                    drain()
            elif count == UNFREEZE:
                connections.clear()
                gc.unfreeze()
            elif count == PROVE:
                gc.unfreeze()
                unproven, gaps = inside.pools.prove()
                tell(unproven=unproven, gaps=gaps)
            elif count in (BOUNDED, RELEASE):
                tell(bounded=bounded.survey()) if count == BOUNDED else bounded.release()
            elif gc.isenabled() and gc.get_threshold()[0]:  # else garbage really does stay
                leftovers.drop(connections)
                tell(garbage=_collect() if frozen else bool(gc.collect()))
                if not frozen:
                    frozen, connections = True, leftovers.sqlite_connections()
                    gc.freeze()  # what imports and the first step made need not be walked again
            if failures:
                raise failures[0]
            reply = json.dumps(inside.read(after_steps=int(line) > 0)).encode() + b"\n0\n"
            os.write(CHANNEL, reply)  # it stays alive, since the probe may already be reading


def conclude(work: Callable[[], object]) -> None:
    """Do the work, tell the probe if it fails, and exit."""
    os.set_inheritable(CHANNEL, False)
    code = 1
    try:
        work()
        code = 0
    except Unmet as unmet:
        tell(skipped=str(unmet))
    except Misfit as misfit:
        tell(error=str(misfit))
    except BaseException as error:
        import traceback

        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        tell(error=f"{type(error).__name__}: {error}"[:500], exhausted=is_exhaustion(error))
    finally:
        # Not sys.exit, which would wait for leaked threads and free leaked objects one by one.
        os._exit(code)
