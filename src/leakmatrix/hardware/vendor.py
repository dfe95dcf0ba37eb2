"""What the host and the probe ask of a GPU vendor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

GIVEN = "LEAKMATRIX_GPU"  # tells the probe which card the runner has locked for it
UNVERSIONED = "of unknown version"  # said of a user-mode driver whose file does not tell

Allocate = Callable[[int], object]  # takes and writes so many bytes of a card, and keeps them


class Unreadable(Exception):
    """The driver does not give this figure."""


class Refused(Exception):
    """The user-mode driver does not work on this card or over this kernel module."""


@dataclass(frozen=True)
class Gpu:
    uuid: str  # or whatever else tells it from the machine's other cards
    name: str
    driver: str  # the kernel module's version
    minor: int | None = None  # of /dev/nvidiaN
    vendor: str = "nvidia"
    pci: str | None = None  # 0000:03:00.0
    user_driver: str | None = None  # the packaged one with which a cell is to use it


class Fault(NamedTuple):
    found: str
    remedy: str


class Survey(NamedTuple):
    cards: tuple[Gpu, ...] = ()  # that this process may use
    hidden: tuple[Gpu, ...] = ()  # by the vendor's variable, such as CUDA_VISIBLE_DEVICES
    faults: tuple[Fault, ...] = ()  # a machine with no such card has none


class Memory(NamedTuple):
    used: int
    free: int


class Request(NamedTuple):
    """A card, as a container engine is asked for it."""

    name: str  # of the mechanism, for people
    driver: str
    device: str
    capabilities: tuple[str, ...] = ()


class Vendor(ABC):
    """The defaults suit a vendor whose whole user-mode driver is in the cell."""

    name: str  # as a matrix spells it
    label: str  # in a sentence

    @abstractmethod
    def survey(self) -> Survey:
        """The cards of this machine. It never raises."""

    def showing(self, gpu: Gpu | None) -> dict[str, str]:
        """The variables that show a process this card alone, or none of the vendor's."""
        return {}

    @abstractmethod
    def used(self, gpu: Gpu, pids: Collection[int]) -> int:
        """The bytes that these processes hold on the card. Raises Unreadable."""

    def memory(self, gpu: Gpu) -> Memory:
        """The whole card's. Raises Unreadable."""
        raise Unreadable("the kernel gives no figure for the whole card")

    def has_users(self, gpu: Gpu) -> bool:
        """Whether the driver names any process that works on the card."""
        return False

    def allocator(self) -> Allocate | None:
        """For the proof, in a process of its own. None leaves it to OpenCL. Raises Refused."""
        return None

    def user_driver(self, files: Collection[str]) -> set[str]:
        """The versions of the user-mode driver among the files that a process has mapped."""
        return set()

    def why_not_packaged(self, gpu: Gpu) -> str | None:
        """Why the card cannot take its user-mode driver from a package."""
        return f"there are no packaged drivers for {self.label} cards"

    @abstractmethod
    def nodes(self, gpu: Gpu) -> list[Path]:
        """The device nodes through which a process uses the card."""

    def libraries(self) -> dict[str, Path]:
        """The host's libraries that a cell needs, by name."""
        return {}

    def requests(self, gpu: Gpu) -> list[Request]:
        """The ways to ask a container engine for the card, the best first."""
        return []
