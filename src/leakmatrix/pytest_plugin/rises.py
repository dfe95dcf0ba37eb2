"""Which of a suite's tests left memory up for good. A pure function of one reading per test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leakmatrix.model.meters import (
    DEVICE_MEMORY,
    GIB,
    HOST_MEMORY,
    METERS,
    MIB,
    Meter,
    row_of,
    unit_of,
)

LARGE = 64 * MIB
LEAST = {meter: row.least_rise for meter, row in METERS.items() if row.least_rise}

_OF_LOADED_CODE = {HOST_MEMORY, "threads", "descriptors"}
_OF_LOADED_KERNELS = {*_OF_LOADED_CODE, DEVICE_MEMORY}


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What one test did to the meters of its process."""

    test: str
    meters: Mapping[Meter, int]
    kept_by_pytest: int = 0  # at most so many bytes of host memory
    loads: int = 0  # modules and shared libraries that it was the first to load
    loads_kernels: bool = False  # it ran new code in a process that uses a card
    workspaces: int = 0  # at most so much of the pool's rise is a library's own
    address: tuple[str, str] = ("", "")  # its file, and its name there

    def least(self, meter: Meter) -> int:
        return LEAST[meter] + self.kept_by_pytest * (row_of(meter).resource == HOST_MEMORY)


Rise = tuple[Footprint, dict[Meter, int]]


def stayed_up(footprints: Sequence[Footprint]) -> list[Rise]:
    """The tests whose rises no later fall undid, with what is left of each rise."""
    left = {meter: _left(footprints, meter) for meter in LEAST}
    found = []
    for index, footprint in enumerate(footprints):
        kept = {m: left[m][index] for m in LEAST if left[m].get(index, 0) >= footprint.least(m)}
        if kept := {meter: rise for meter, rise in kept.items() if not _repeats(meter, kept)}:
            found.append((footprint, kept))
    return found


def _repeats(meter: Meter, kept: Mapping[Meter, int]) -> bool:
    """Whether a coarse meter only shows what a finer one of its kind has."""
    row = row_of(meter)
    finer = (
        rise
        for m, rise in kept.items()
        if row_of(m).resource == row.resource and not row_of(m).coarse
    )
    return row.coarse and kept[meter] < 2 * max(finer, default=0)


def is_first_use(footprint: Footprint, kept: Mapping[Meter, int]) -> bool:
    """Whether loading code could explain what stayed, as it cannot an OpenCL object or a tensor."""
    if footprint.loads_kernels:  # CUDA's context, kernels and handles take hundreds of megabytes
        kinds = {row_of(meter).resource for meter in kept if meter != "pool"}
        in_pool = kept.get("pool", 0) - footprint.workspaces
        return kinds <= _OF_LOADED_KERNELS and in_pool < LEAST["pool"] and weight(kept) < GIB
    on_host = {row_of(meter).resource for meter in kept} <= _OF_LOADED_CODE
    return footprint.loads > 0 and on_host and weight(kept) < LARGE


def weight(kept: Mapping[Meter, int]) -> int:
    return max(rise * (1 if unit_of(meter) == "bytes" else MIB) for meter, rise in kept.items())


def _left(footprints: Sequence[Footprint], meter: Meter) -> dict[int, int]:
    """A fall undoes the earlier rise that is nearest in size, and the latest of equal ones."""
    rises: dict[int, int] = {}
    for index, footprint in enumerate(footprints):
        moved = footprint.meters.get(meter, 0)
        if moved >= LEAST[meter]:
            rises[index] = moved
        while rises and -moved >= LEAST[meter] / 2:
            nearest = min((abs(rise + moved), -at) for at, rise in rises.items())[1]
            moved += rises.pop(-nearest)
            if moved > 0:
                rises[-nearest] = moved
    return rises
