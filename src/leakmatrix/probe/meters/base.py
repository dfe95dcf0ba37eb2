"""What a reader is given, and what it must do."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from leakmatrix.model.meters import Meter, Reading, row_of, unit_of
from leakmatrix.model.names import LIBRARY
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Finding, Outcome, Proof
from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.process.scratch import Scratch
from leakmatrix.probe.process.tree import MappedFile, mapped_files, read_proc

Step = Callable[[], object]


class Setting(NamedTuple):
    toolkit: str
    job: Job

    @property
    def library(self) -> str:
        return os.path.join(self.toolkit, LIBRARY)


class Process:
    """One process at one moment. Each fact is fetched once, for all the readers."""

    def __init__(self, pid: int, ask: Callable[[int], Gauge | None] = gauges.read) -> None:
        self.pid, self._ask = pid, ask

    @cached_property
    def gauge(self) -> Gauge | None:
        """None for a process without the native library: a static program, say."""
        return self._ask(self.pid)

    @cached_property
    def status(self) -> bytes:
        return read_proc(self.pid, "status")

    @cached_property
    def descriptors(self) -> list[str]:
        try:
            return os.listdir(f"/proc/{self.pid}/fd")
        except OSError:
            return []

    @cached_property
    def _mappings(self) -> list[MappedFile]:
        return mapped_files(self.pid)

    @cached_property
    def mapped_files(self) -> set[str]:
        return {each.path for each in self._mappings}

    @cached_property
    def libraries(self) -> set[str]:
        """Those whose code can run. A linker maps the libraries that it merely reads."""
        return {each.path for each in self._mappings if "x" in each.rights}


class View(NamedTuple):
    """A scenario at one moment."""

    processes: Sequence[Process]  # the one that runs the steps comes first
    told: Mapping[str, Any]  # the latest of each thing that this one said beside its answers
    own_heap: int = 0  # as a language with its own heap last reported it
    memory: float = math.inf  # the limit on its resident bytes
    scratch: Scratch | None = None
    copies: Sequence[Process] = ()  # children that have no memory of their own, as after vfork

    def mapped_files(self) -> set[str]:
        return {file for process in self.processes for file in process.mapped_files}

    def gauges(self) -> list[Gauge]:
        return [process.gauge for process in self.processes if process.gauge]


@dataclass
class Coverage:
    """What the meters could see of one scenario. Each reader adds what it knows."""

    wrong: str = ""  # how it ran in another cell than the one that was asked for
    blind: dict[Meter, str] = field(default_factory=dict)  # and why; the scenario is not clean
    unseen: dict[str, str] = field(default_factory=dict)  # a pool or card with no meter, and why
    no_reach: set[Meter] = field(default_factory=set)  # these work, but something hides from them
    ignored: set[Meter] = field(default_factory=set)  # not needed here, and so never blind
    absent: set[Meter] = field(default_factory=set)  # it holds nothing that these could count
    proven: set[Meter] = field(default_factory=set)  # inside the scenario's own process
    on_card: dict[int, bool] = field(default_factory=dict)  # by process, where the driver tells


def proofs_of(known: Mapping[Meter, int], before: Reading, after: Reading) -> list[Proof]:
    proofs = []
    for meter, amount in known.items():
        moved = after[meter] - before[meter]
        unit = " bytes" if unit_of(meter) == "bytes" else ""
        # A coarse meter also shows the load's thread stacks and the allocator's own tables.
        ok = 0.7 * amount <= moved <= (4 if row_of(meter).coarse else 1.5) * amount
        proofs.append(Proof(meter, ok, f"moved by {moved:,} when {amount:,}{unit} were allocated"))
    return proofs


class Prover(Protocol):
    told: Mapping[str, Any]  # what the last load said through `loop.tell`
    log: str  # and what it printed, if it failed

    def prove(self, known: Reading, load: Callable[..., Step], *arguments: str) -> list[Proof]:
        """See each meter move by its known amount for one step of `load(*arguments)`.

        The load runs in a new process, so it is a function at the top level of a module.
        """

    def prove_on_host(self, known: Reading) -> list[Proof]:
        """The same for `loads.host`, which runs once for all readers."""


class Reader:
    """Reads some of the meters in model/meters.py. One serves all the scenarios of a cell."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def prove(self, prover: Prover) -> list[Proof]:
        """Prove the meters that this cell needs. One with no proof claims no reach."""
        return []

    def variables(self) -> dict[str, str]:
        """For the environment of the next subject."""
        return {}

    def begin(self) -> None:
        """A new subject has started: forget the last one."""

    def read(self, view: View) -> Reading:
        """The same meters every time, for as long as one subject runs."""
        raise NotImplementedError

    def near_limit(self, view: View, soon: Reading, grown: Reading) -> bool:
        """Whether to stop, given the likely reading two samples on and the growth so far."""
        return False

    def blind_in(self, process: Process, view: View) -> dict[Meter, str]:
        """The meters that cannot see into this process at this moment, and why."""
        return {}

    def cover(self, view: View, coverage: Coverage) -> None:
        """Add what these meters miss in this scenario, which is about to end."""

    def review(self, coverage: Coverage, clean: bool) -> None:
        """The same after its end, when every reader has had its say and the machine is idle."""

    def prove_late(self, prover: Prover) -> list[Proof]:
        """Prove the meters that the cell did not ask for, and that a clean scenario needed."""
        return []

    def doubt(self, leak: Outcome) -> bool:
        """Whether this reader's own tool may have made the leak. It then skips the next subject."""
        return False

    def describe(self, finding: Finding) -> Finding:
        """Add what this reader knows of a finding, which may be on another's meter."""
        return finding
