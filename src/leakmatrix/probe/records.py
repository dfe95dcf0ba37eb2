"""What the host asks of the probe, and what the probe answers.

These classes are also part of the stored result format: a new field needs a default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

STREAM_FORMAT = 1
IN_PROGRAM = "The scenario is a program of its own, so there are no stacks."  # a record's note

Meter = Literal["device", "cl-objects", "cl-bytes", "threads", "fds", "heap", "mapped", "resident"]
Unit = Literal["bytes", "count"]
Verdict = Literal["clean", "leak", "inconclusive", "error", "skipped", "not-run"]


def unit_of(meter: Meter) -> Unit:
    return "count" if meter in ("cl-objects", "threads", "fds") else "bytes"


@dataclass(frozen=True)
class Inspection:
    """How to watch a known leak for the places that make it."""

    warm_up: int  # steps, at most
    window: int
    collect: bool  # false where the leak is garbage that waits for the collector


@dataclass(frozen=True)
class Job:
    """The scenario files to judge, and who the cell must prove to be. None checks nothing."""

    files: tuple[str, ...] = ()  # as seen inside the cell
    timeout: float = 300  # seconds for one scenario
    memory: int = 4 << 30  # resident bytes for one scenario
    icd: str | None = None  # as the matrix spells it: "pocl-pthreads@6.0", "none"
    driver: str | None = None  # "580" matches any 580.*
    gpu: str | None = None  # a part of the card's name
    packages: dict[str, str | None] = field(default_factory=dict)  # name: version, None for any
    scenario: str | None = None  # judge this one alone
    controls: bool = True
    tests: dict[str, tuple[str, ...]] = field(default_factory=dict)  # pytest's files: which tests
    # The pytest run that asks: its folder, its arguments and its sys.path.
    pytest: tuple[str, tuple[str, ...], tuple[str, ...]] | None = None
    tools: str | None = None  # a folder with pytest or memray, for a cell that lacks them
    inspection: Inspection | None = None  # find the sites of `scenario`, and judge nothing


@dataclass(frozen=True)
class Identity:
    """The cell as seen from inside."""

    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)  # Python's and conda's
    platform: str | None = None  # OpenCL's name and version string
    device: str | None = None  # OpenCL's
    driver: str | None = None
    gpu: str | None = None
    mismatches: tuple[str, ...] = ()  # with the job; any makes every outcome an error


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


@dataclass(frozen=True)
class Curve:
    """A meter's readings above its first one, thinned for drawing."""

    meter: Meter
    steps: tuple[int, ...]
    values: tuple[int, ...]
    line: tuple[float, float, float, float] | None = None  # the fit: step, value, step, value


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
    reach: dict[Meter, float] = field(default_factory=dict)  # smallest leak a step it would see
    blind: dict[Meter, str] = field(default_factory=dict)  # and why
    curves: tuple[Curve, ...] = ()
    log: str = ""  # the end of what the scenario printed
    link: str | None = None
    model: bool = False


SiteKind = Literal["holder", "type", "line", "opencl", "fd", "thread", "mapping", "native"]


@dataclass(frozen=True)
class Site:
    """Something that grows, and where it was made if that is known."""

    kind: SiteKind
    what: str
    count: float  # a step
    size: float = 0  # bytes a step
    stack: tuple[str, ...] = ()  # the innermost call first


@dataclass(frozen=True)
class Record:
    """One line of the probe's stream. It sets one field beside `format`, or none as a pulse."""

    format: int
    identity: Identity | None = None
    proofs: tuple[Proof, ...] = ()
    started: str | None = None  # a scenario's name, for progress
    outcome: Outcome | None = None
    finished: str | None = None  # a file, all of whose outcomes have been sent
    end: bool = False
    sites: tuple[Site, ...] = ()
    note: str | None = None  # what an inspection could not do
