"""How a watched program ended and, if it ran out of memory, which of three things did it."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from leakmatrix.hardware import host
from leakmatrix.model.meters import row_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import format_bytes
from leakmatrix.probe.process.subject import fate_of
from leakmatrix.probe.program.processes import Watched

NEARLY_FULL = 0.85  # of a limit
TO_BLAME = 0.01  # of the room went to a leak; so little, since a step may need most of the rest
SLACK = 1 / 4  # of a pool is free, and still the program could not have what it asked for


def kills_for_memory() -> int:
    """By the kernel, on the whole machine so far."""
    found = re.search(r"(?m)^oom_kill (\d+)", host.read(host.path("/proc/vmstat")))
    return int(found[1]) if found else 0


class Ending(NamedTuple):
    failure: str = ""  # in words; nothing if it ended well, or is ended by us
    is_out_of_memory: bool = False  # as far as can be told from outside

    @classmethod
    def of(cls, code: int, kills_before: int) -> Ending:
        failure = f"the program {fate_of(code)}" if code else ""
        is_killed = code in (-signal.SIGKILL, 128 + signal.SIGKILL)
        return cls(failure, is_killed and kills_for_memory() > kills_before)

    def ran_out(self, everyone: Sequence[Watched]) -> bool:
        told = any(each.told.get("exhausted") or _is_full(each) for each in everyone)
        return bool(self.failure) and (self.is_out_of_memory or told)


def _is_full(watched: Watched) -> bool:
    """Its last readings count, since it may have freed much on its way out."""
    timeline = watched.timeline
    return any(
        sample.reading.get(meter, 0) >= NEARLY_FULL * limit.left
        for meter, limit in timeline.limits.items()
        if meter != "fds"
        for sample in timeline.track[-4:]
    )


def why_it_ran_out(outcome: Outcome, everyone: Sequence[Watched]) -> str:
    if leak := next((each for each in outcome.findings if _took_room(each, everyone)), None):
        return f"it ran out of {row_of(leak.meter).resource} because it leaked"
    for each in everyone:
        used, reserved = sum(each.told.get("pools", {}).values()), each.told.get("reserved", 0)
        # JAX reserves most of the card at its start, and a request may simply be larger than that.
        if each.told.get("exhausted") and "jax" not in each.pools and used < (1 - SLACK) * reserved:
            return (
                f"it ran out of memory while its pool held {format_bytes(reserved)}, of which only "
                f"{format_bytes(used)} were in use. The pool is fragmented: try "
                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or tensors of fewer sizes"
            )
    leaks = "too small a leak to be the cause" if outcome.findings else "no leak shown"
    return f"it ran out of memory with {leaks}, so it needs more than there is"


def _took_room(leak: Finding, everyone: Sequence[Watched]) -> bool:
    """A leak whose room is not known is taken to be the cause."""
    for each in (each for each in everyone if each.timeline.label == leak.process):
        is_on_unread_card = leak.meter == "pool" and each.told.get("reserved") and not each.on_card
        if (room := each.timeline.room(leak.meter)) and not is_on_unread_card:
            lost = (leak.per_second or 0) * each.timeline.track.seconds
            return lost >= (NEARLY_FULL if leak.meter == "fds" else TO_BLAME) * (lost + room.left)
    return True
