"""The meters, one row each. Everything else loops over this table."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
WAITING = 64 * MIB  # so much that waits for a collector is a finding

Meter = str  # a row's name; a stored result may hold one that is not in the table
Unit = Literal["bytes", "count"]
Reading = dict[Meter, int]

HOST_MEMORY = "host memory"
DEVICE_MEMORY = "device memory"
OPENCL = "OpenCL objects"
CUDA = "CUDA objects"


class Floor(NamedTuple):
    """Growth that is too small to mean anything: in all over a window, or for each step."""

    total: float
    per_step: float = 0


class MeterRow(NamedTuple):
    unit: Unit
    resource: str  # the meters of one resource may show the same leak
    floor: Floor
    large: int | None = None  # steady growth of this size is not left to level off
    coarse: bool = False  # it also shows an allocator's own doings: a new arena, a huge page
    lags: bool = False  # a private allocator may run through gigabytes before it reuses any
    waiting: int | None = None  # so much that waits for the collector is a finding
    optional: bool = False  # a scenario can be clean without it
    least_rise: int | None = None  # that pytest's survey notes after one test; None ignores it
    peak_floor: int | None = None  # a smaller change of its peak means nothing; None has no peak
    explain_limit: int = 256 * MIB  # how far `explain` lets a leak grow in one stretch
    remedy: str = "this meter reads /proc: mount it, and leave a process's own entries readable"


def _bytes(resource: str, **other: Any) -> MeterRow:
    usual = MeterRow("bytes", resource, Floor(16 * KIB, 1), 4 * GIB)
    return usual._replace(waiting=WAITING, least_rise=64 * KIB)._replace(**other)


def _count(resource: str, **other: Any) -> MeterRow:
    return MeterRow("count", resource, Floor(1.5), least_rise=1, explain_limit=2000)._replace(
        **other
    )


_EXACT = 768 * KIB  # an interpreter's own doings move a peak by less
_BY_PAGES = 16 * MIB  # what an allocator keeps of its freed pages varies from run to run

_USE_GLIBC = "use glibc 2.33 or later, and preload no other allocator"
_USE_LAYERS = "use an OpenCL loader that takes layers, such as ocl-icd 2.3 or later"
_USE_SMAPS = "mount /proc, and set vm.overcommit_memory to 0 or 1"
_USE_TMPDIR = "set TMPDIR to a folder on a local file system, such as ext4 or tmpfs"
_USE_CUPTI = "install the nvidia-cuda-cupti wheel that matches the driver"

# In the order of their rank: a leaked object explains the host memory that goes with it.
METERS: dict[Meter, MeterRow] = {
    "pool": _bytes(DEVICE_MEMORY, peak_floor=_EXACT),
    "device": _bytes(
        DEVICE_MEMORY,
        floor=Floor(3 * MIB),  # NVML moves by 2 MiB
        least_rise=4 * MIB,
        peak_floor=_BY_PAGES,
        remedy="upgrade the driver (in a container, per-process readings need 565.57), or pass "
        "--runner local, and stop the card's other users. Until then no GPU cell is clean",
    ),
    # The driver spends 1 KiB of heap on each allocation, which must not show before a small one.
    "cuda-bytes": _bytes(
        DEVICE_MEMORY, floor=Floor(64), optional=True, peak_floor=_EXACT, remedy=_USE_CUPTI
    ),
    "cuda-objects": _count(CUDA, waiting=256, optional=True, remedy=_USE_CUPTI),
    "cl-objects": _count(OPENCL, waiting=256, explain_limit=20_000, remedy=_USE_LAYERS),
    "cl-bytes": _bytes(OPENCL, peak_floor=_EXACT, remedy=_USE_LAYERS),
    "threads": _count("threads", large=1000, explain_limit=100),
    "fds": _count("descriptors", large=4000, waiting=256, explain_limit=200),
    "files": _count("files", large=2000, least_rise=None, optional=True, remedy=_USE_TMPDIR),
    "file-bytes": _bytes(
        "files",
        floor=Floor(64 * KIB, 1),
        large=GIB,
        least_rise=MIB,
        optional=True,
        remedy=_USE_TMPDIR,
    ),
    "handles": _count("handles", waiting=256),
    "heap": _bytes(HOST_MEMORY, large=GIB, peak_floor=_EXACT, remedy=_USE_GLIBC),
    "mapped": _bytes(HOST_MEMORY, floor=Floor(64 * KIB, 1), coarse=True, least_rise=None),
    "arenas": MeterRow(
        "bytes",
        HOST_MEMORY,
        Floor(256 * KIB, 4),
        coarse=True,
        lags=True,
        optional=True,
        remedy=_USE_SMAPS,
    ),
    "resident": MeterRow(
        "bytes",
        HOST_MEMORY,
        Floor(4 * MIB, 4),
        coarse=True,
        lags=True,
        least_rise=4 * MIB,
        peak_floor=_BY_PAGES,
    ),
    # One lost object in each step shows here within a few dozen, long before its bytes add up.
    "blocks": _count(
        HOST_MEMORY,
        floor=Floor(8, 0.1),
        optional=True,
        least_rise=None,
        explain_limit=4_000_000,
        remedy=_USE_GLIBC,
    ),
    "references": _count("references", floor=Floor(3.5), least_rise=None, explain_limit=100_000),
}


def row_of(meter: Meter) -> MeterRow:
    """A meter that is not in the table counts bytes, and is a resource of its own."""
    return METERS.get(meter) or _bytes(meter, large=None)


def unit_of(meter: Meter) -> Unit:
    return row_of(meter).unit
