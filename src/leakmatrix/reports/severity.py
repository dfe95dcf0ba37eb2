"""How bad a leak is: the steps until the memory that runs out first is full."""

import math
from typing import NamedTuple

from leakmatrix.model.growth import Interval, compare
from leakmatrix.model.meters import DEVICE_MEMORY, GIB, HOST_MEMORY, METERS, Meter, row_of
from leakmatrix.model.records import Finding
from leakmatrix.model.units import format_amount, format_time
from leakmatrix.results.table import Entry


class Room(NamedTuple):
    """Something that fills up, at a size that every report states."""

    size: float
    name: str
    holds: str = ""


CARD = Room(24 * GIB, "a 24 GiB card", "device memory")
HOST = Room(64 * GIB, "a 64 GiB host", "host memory")
_ADDRESSES = Room(1 << 47, "the 128 TiB address space", "address space")
_MEMORY = {DEVICE_MEMORY: CARD, HOST_MEMORY: HOST}
_BY_METER = {
    **{meter: _MEMORY.get(row.resource) for meter, row in METERS.items() if row.unit == "bytes"},
    "fds": Room(1024, "a limit of 1,024 fds"),
    "threads": Room(32_768, "a limit of 32,768 threads"),
    "file-bytes": Room(64 * GIB, "a 64 GiB disk", "files"),
}
LEVELS = (1000, 100_000, 10_000_000)  # a leak that fills its room in fewer steps is a level higher
JUMP = 10
_TIE = 1.1  # meters that read the same bytes differ by less


class Severity(NamedTuple):
    steps: float  # infinite for what has no room, such as OpenCL objects
    finding: Finding
    room: Room | None

    @property
    def level(self) -> int:
        return sum(self.steps < most for most in LEVELS)

    def dwarfs(self, other: "Severity") -> bool:
        """Whether it fills its room so much sooner that the two are different matters."""
        if not (self.room and other.room):
            return False
        mine, theirs = (
            Interval(finding.low / size, finding.high / size)
            for finding, size in ((self.finding, self.room.size), (other.finding, other.room.size))
        )
        return compare(mine, theirs.widened(JUMP)) == "above"

    @property
    def _holds(self) -> str:
        unsure = self.finding.meter == "pool" and self.room == HOST  # only that no card was seen
        return "pool memory" if unsure else self.room.holds if self.room else ""

    @property
    def size(self) -> str:
        """`518 MiB device`."""
        amount = format_amount(self.finding.per_step, self.finding.unit) + "/s" * self.finding.timed
        return f"{amount} {self._holds.removesuffix(' memory') or self.finding.meter}"

    @property
    def told(self) -> str:
        """`518 MiB of device memory per step`, and who holds it."""
        finding = self.finding
        what = f"of {self._holds}" if self._holds else finding.meter
        per = "second" if finding.timed else "step"
        waits = " (it waits for the collector)" * (finding.kind == "uncollected")
        held = f", held by {finding.holder}" if finding.holder else ""
        return f"{format_amount(finding.per_step, finding.unit)} {what} per {per}{waits}{held}"

    @property
    def fills(self) -> str:
        """`fills a 24 GiB card in 47 steps`, or ""."""
        unless = ", unless the collector runs" * (self.finding.kind == "uncollected")
        return f"fills {self.room.name} in {' '.join(self.until())}{unless}" if self.room else ""

    def until(self, *, short: bool = False) -> tuple[str, str]:
        """A number and its unit."""
        if self.finding.timed:
            number, _, unit = format_time(self.steps).partition(" ")
            return number, unit
        return roughly(self.steps, short=short), "step" + "s" * (self.steps >= 2)


def roughly(number: float, *, short: bool = False) -> str:
    """Cut to two digits: 47, 24,000 and 1.3 million, or 47, 24k and 1.3M."""
    whole = max(1, int(number))
    whole -= whole % 10 ** max(0, len(str(whole)) - 2)
    scales = ((1e12, "T", " trillion"), (1e9, "G", " billion"), (1e6, "M", " million"))
    for size, letter, word in (*scales, *[(1e3, "k", "")] * short):
        if whole >= size:
            return f"{whole / size:g}{letter if short else word}"
    return f"{whole:,}"


def severity(entry: Entry) -> Severity | None:
    if entry.outcome.verdict != "leak" or not entry.outcome.findings:
        return None
    found = []
    for finding in entry.outcome.findings:
        room = room_of(finding.meter, entry) if finding.per_step > 0 else None
        if finding.meter == "mapped" and _is_untouched(finding, entry):
            room = room and _ADDRESSES
        found.append(Severity(room.size / finding.per_step if room else math.inf, finding, room))
    soonest = min(each.steps for each in found)
    return next(each for each in found if each.steps <= soonest * _TIE)


def room_of(meter: Meter, entry: Entry) -> Room | None:
    if meter in ("pool", "cl-bytes"):  # on a processor's ICD or back end they are the host's
        seen = (*entry.outcome.peaks, *(finding.meter for finding in entry.outcome.findings))
        return CARD if entry.result.card or "device" in seen else HOST
    return _BY_METER.get(meter)


def _is_untouched(mapped: Finding, entry: Entry) -> bool:
    """Whether resident memory was read well enough to say what a mapping really costs."""
    outcome = entry.outcome
    if any(finding.meter == "resident" for finding in outcome.findings):
        return True
    reach = outcome.reach.get("resident", 4 * row_of("resident").floor.total / (outcome.steps or 1))
    return "resident" not in outcome.blind and reach < mapped.low


def needs(entry: Entry) -> dict[Room, Meter]:
    """For the card and the host, the meter with the highest peak."""
    peaks = entry.outcome.peaks
    found: dict[Room, Meter] = {}
    for meter, size in peaks.items():
        if (room := room_of(meter, entry)) and size > peaks.get(found.get(room, ""), 0):
            found[room] = meter
    return found
