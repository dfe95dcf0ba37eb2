"""How many probes a machine can take at once. Light to import, for `check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leakmatrix.hardware import host
from leakmatrix.model.protocol import Job

if TYPE_CHECKING:
    from leakmatrix.matrix.cells import Cell


@dataclass(frozen=True, kw_only=True)
class Capacity:
    cores: int
    memory: int

    def probes(self, limit: int) -> int:
        """How many fit side by side. Few scenarios near the default limit, so it counts half."""
        needed = limit // 2 if limit == Job.memory else limit
        return max(1, min(self.cores, self.memory // needed))

    def jobs(self, cells: Sequence["Cell"]) -> int:
        return min((self.probes(cell.memory) for cell in cells), default=1)


def local_capacity() -> Capacity:
    """The cores and the free memory, within the limits of a container or service that we run in."""
    return Capacity(cores=host.available_cores(), memory=host.available_memory())
