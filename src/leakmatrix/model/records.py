"""What a measurement found.

These classes are part of the stored result format: a new field needs a default.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from leakmatrix.model.meters import Meter, Unit

Verdict = Literal["clean", "leak", "inconclusive", "error", "skipped", "not-run"]


@dataclass(frozen=True)
class Identity:
    """The cell as seen from inside."""

    python: str = ""  # 3.14.0t is free-threaded
    packages: dict[str, str] = field(default_factory=dict)  # Python's and conda's
    platform: str | None = None  # OpenCL's name and version string
    device: str | None = None  # OpenCL's
    driver: str | None = None  # the kernel module's
    gpu: str | None = None
    mismatches: tuple[str, ...] = ()  # with the job; any makes every outcome an error
    machine: str | None = None  # the architecture: x86_64
    user_driver: str | None = None  # the version of the libcuda that a process mapped


@dataclass(frozen=True)
class Proof:
    """Whether a meter moved when a known amount was allocated."""

    meter: Meter
    ok: bool
    detail: str


@dataclass(frozen=True)
class Finding:
    meter: Meter
    per_step: float
    unit: Unit
    low: float  # the rate's interval
    high: float
    kind: Literal["growth", "uncollected"] = "growth"
    peak: float | None = None  # of memory that waits for the collector
    pool: str | None = None  # which pool, gauge or variable grew
    onset: int = 0  # a run of fewer steps than this need not have shown it
    # Of a program that was watched. Where it has no loop, a step is a second and `timed` is set.
    per_second: float | None = None
    timed: bool = False
    process: str | None = None
    holder: str | None = None  # such as `_store.SEEN`
    stack: tuple[str, ...] = ()  # where it is made or stored, the innermost call first


@dataclass(frozen=True)
class Curve:
    """A meter's readings above its first one, thinned for drawing."""

    meter: Meter
    steps: tuple[int, ...]
    values: tuple[int, ...]
    line: tuple[float, float, float, float] | None = None  # the fit: step, value, step, value
    # Of a program that was watched. Its `line` then runs from second to second.
    seconds: tuple[float, ...] = ()  # since its start, one for each value
    process: str | None = None
    base: int = 0  # the first reading
    limit: int | None = None  # the reading at which memory would run out


@dataclass(frozen=True)
class Outcome:
    """The verdict on one scenario. A control is named `scenario[label]`."""

    scenario: str
    verdict: Verdict
    file: str = ""
    control_of: str | None = None
    reason: str = ""
    findings: tuple[Finding, ...] = ()  # the one that best names the leak comes first
    steps: int = 0
    seconds: float = 0
    reach: dict[Meter, float] = field(default_factory=dict)  # smallest leak per step it would see
    blind: dict[Meter, str] = field(default_factory=dict)  # and why
    curves: tuple[Curve, ...] = ()
    log: str = ""  # the end of what the scenario printed
    link: str | None = None
    model: bool = False
    quick: bool = False  # a first pass, which looks less far ahead
    expected: bool = False  # a leak that fails no run, so it was not followed past any cache
    unseen: dict[str, str] = field(default_factory=dict)  # a pool or card with no meter, and why
    notes: tuple[str, ...] = ()  # on the verdict, such as when a bounded container will be full
    peaks: dict[Meter, int] = field(default_factory=dict)  # the most bytes in use at any moment
    held: dict[Meter, int] = field(default_factory=dict)  # the part of each that outlives a step
    # What a step needs beyond that. The start may have needed more than both, for a moment.
    on_top: dict[Meter, int] = field(default_factory=dict)
    sampled: tuple[Meter, ...] = ()  # peaks that come from samples, and so are lower bounds
    over_peak_limit: bool = False  # in a comparison; the reason has the figures
    # Of a watched program: the line whose rounds are its steps. With none, a step is a second.
    loop: str | None = None

    @property
    def is_watched(self) -> bool:
        """Whether it is of a program that ran by itself."""
        return any(curve.seconds for curve in self.curves)

    def reworded(self, change: Callable[[str], str]) -> Outcome:
        """With a change to each text that may quote the program."""
        return replace(
            self,
            reason=change(self.reason),
            log=change(self.log),
            notes=tuple(map(change, self.notes)),
            blind={meter: change(why) for meter, why in self.blind.items()},
            unseen={what: change(why) for what, why in self.unseen.items()},
        )

    def undecided_as_blind(self) -> Outcome:
        reason = "; ".join(f"the {meter} meter is blind: {w}" for meter, w in self.blind.items())
        return replace(self, verdict="inconclusive", reason=reason, reach={})
