"""What the host asks of the probe, and what the probe answers."""

from __future__ import annotations

from dataclasses import dataclass, field

from leakmatrix.model.meters import KIB
from leakmatrix.model.names import spelled
from leakmatrix.model.records import Identity, Outcome, Proof
from leakmatrix.model.sites import Distribution, Inspection, Site

STREAM_FORMAT = 1
CHANGING = "the file's scenarios differ from one import to the next"


@dataclass(frozen=True)
class Built:
    """A GoogleTest, CTest or Go suite, as its build has left it."""

    kind: str
    name: str  # of its own row, where it has no tests to show
    path: str  # the binary, the build folder or the packages
    folder: str  # in which the build ran
    tree: str | None = None  # the copy of the project that holds both; None if it had no build
    prefix: str = ""  # of its rows' names
    failure: str | None = None  # why it did not build
    log: str = ""


@dataclass(frozen=True)
class Job:
    """The scenario files to judge, and who the cell must prove to be. None checks nothing."""

    files: tuple[str, ...] = ()  # as seen inside the cell
    timeout: float = 300  # seconds for one scenario
    memory: int = 8 << 30  # resident bytes for one scenario
    icd: str | None = None  # as the matrix spells it: "pocl-pthreads@6.0"
    # Patterns for the OpenCL `platform`, `device` and `version` that this ICD must show.
    icd_patterns: dict[str, str] = field(default_factory=dict)
    uses_gpu: bool | None = None  # None: watch a card if there is one
    vendor: str | None = None  # of the card that it must have
    python: str | None = None  # "3.12" matches any 3.12.*
    user_driver: str | None = None  # a packaged one, as "590"
    driver: str | None = None  # "580" matches any 580.*
    gpu: str | None = None  # a part of the card's name
    packages: dict[str, str | None] = field(default_factory=dict)  # name: version, None for any
    scenario: str | None = None  # judge this one alone
    part: tuple[str, ...] = ()  # the rows that it takes over from another probe; none is all
    only: tuple[str, ...] = ()  # patterns for the scenarios' names; none is all
    pytest_options: tuple[str, ...] = ()  # -k and -m, for `tests`
    devices: tuple[str, ...] = ()  # their names and their platform's, to keep out of tests' ids
    # Known leaks, which need no second look: a pattern for the scenario's name, and its `up-to`.
    known: tuple[tuple[str, dict[str, float]], ...] = ()
    quick: bool = False
    must_see: float = 256 * KIB  # bytes per step; a coarser run is not clean
    controls: bool = True
    judged: tuple[str, ...] = ()  # scenarios that have a verdict, and need only their controls'
    tests: dict[str, tuple[str, ...]] = field(default_factory=dict)  # pytest's files: which tests
    suites: dict[str, Built] = field(default_factory=dict)  # by their entries in `files`
    # In a comparison on the user's own environment: the folder of this side's files, and the
    # changed sources, each with the names by which the environment's copy of it is known.
    checkout: str | None = None
    changed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notebooks: dict[str, str] = field(default_factory=dict)  # the script that each has become
    # The pytest run that asks: its folder, its arguments and its sys.path.
    pytest: tuple[str, tuple[str, ...], tuple[str, ...]] | None = None
    tools: str | None = None  # a folder with pytest, for a cell that lacks it
    cupti: str | None = None  # a folder with NVIDIA's CUPTI wheel, for a cell that has none
    inspection: Inspection | None = None  # find the sites of `scenario`, and judge nothing

    def limits_of(self, scenario: str) -> list[dict[str, float]]:
        """The `up-to` of each known leak that names it."""
        name = scenario.casefold()
        return [up_to for pattern, up_to in self.known if spelled(pattern.casefold(), name)]


@dataclass(frozen=True)
class Record:
    """One line of the probe's stream. It sets one field beside `format`, or none as a pulse."""

    format: int
    identity: Identity | None = None
    proofs: tuple[Proof, ...] = ()
    planned: tuple[str, ...] = ()  # the rows that it is about to judge, and another may take over
    started: str | None = None  # a scenario's name, for progress
    outcome: Outcome | None = None
    finished: str | None = None  # a file, all of whose outcomes have been sent
    end: bool = False
    sites: tuple[Site, ...] = ()
    distributions: tuple[Distribution, ...] = ()  # in an inspection
    note: str | None = None  # what an inspection could not do
    deferred: str | None = None  # what freed the leak after all, in an inspection
    in_program: bool = False  # the scenario is a program of its own, so there are no stacks
    modules: tuple[str, ...] = ()  # the files that a scenario imported from outside the cell
