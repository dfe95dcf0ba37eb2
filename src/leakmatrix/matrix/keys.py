"""The keys of matrix.yaml and images/icds.yaml. The loader and the JSON schema both come from here.

After a change, run `leakmatrix plan --schema > src/leakmatrix/matrix/schema.json`.
"""

# ruff: noqa: RUF012 (the defaults are only read)

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from leakmatrix.matrix import values
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.schema import Keys, ReadBy
from leakmatrix.model.axes import AXES
from leakmatrix.model.meters import METERS, unit_of
from leakmatrix.model.protocol import Job
from leakmatrix.secret import Text

FILTERS = (*AXES, "cell")

Line = Annotated[str, values.one_line]
Pattern = Annotated[str, values.pattern]
AptPackages = tuple[Annotated[str, values.apt_package], ...]
CondaSpecs = tuple[Annotated[str, values.conda_spec], ...]
Patterns = Annotated[tuple[str, ...], ReadBy(values.patterns)]
Variables = Annotated[dict[str, Text], ReadBy(values.secret_variables)]


class SharedKeys(Keys):
    """Those that a library takes from the top level, unless it has its own."""

    icds: Annotated[
        tuple[Node, ...],
        "OpenCL ICDs: nvidia, pocl-cuda, pocl-pthreads, intel-cpu, rusticl, oclgrind, none, or one "
        "of images/icds.yaml. NAME@VERSION pins one.",
    ] = ()
    python: Annotated[tuple[Node, ...], "Versions, such as 3.12 or 3.14t (free-threaded)."] = ()
    timeout: Annotated[float, values.timeout, "Seconds for one scenario."] = Job.timeout
    memory: Annotated[int, values.memory, "Resident memory for one scenario."] = Job.memory
    must_see: Annotated[
        float, values.must_see, "A run that could have missed this much per step is not clean."
    ] = Job.must_see
    peak_limit: Annotated[
        float | None, values.peak_limit, "`compare` fails when a peak rises by more, such as 10%."
    ] = None


class SuiteKeys(Keys):
    needs_one_of = ("kind",)
    if_lacking = "a suite needs a `kind`: gtest, ctest or go"

    kind: Annotated[Node, "gtest, ctest or go."]
    build: Annotated[tuple[str, ...], "A shell command. It runs in a copy of the project."] = ()
    path: Annotated[
        Node | None, "The binary, the build folder (default: build) or the packages (./...)."
    ] = None


class LibraryKeys(SharedKeys):
    needs_one_of = ("scenarios", "tests", "suites")
    if_lacking = "this library has no `scenarios`, no `tests` and no `suites`"

    scenarios: Annotated[tuple[Path, ...], "Scenario files or folders."] = ()
    tests: Annotated[tuple[Node, ...], "pytest's files, folders or test ids."] = ()
    suites: Annotated[tuple[SuiteKeys, ...], "GoogleTest, CTest and Go suites."] = ()
    versions: Annotated[
        tuple[Node, ...],
        "Releases, latest, git+URL@REF, or paths to wheels, source archives or working trees.",
    ] = ()
    package: Annotated[Node | None, "Its name on PyPI, or none to install nothing."] = None
    conda: Annotated[Node | None, "Its name on conda-forge, to take releases from there."] = None
    with_: Annotated[tuple[Node, ...], "Further Python requirements."] = ()
    build_with: Annotated[
        tuple[Annotated[Text, values.requirement], ...],
        "Requirements for building a source, which win over its own.",
    ] = ()
    index: Annotated[
        tuple[Annotated[Text, values.index], ...], "Python indexes to look in first."
    ] = ()
    conda_with: Annotated[CondaSpecs, "Further conda-forge packages."] = ()
    apt: Annotated[AptPackages, "Debian packages."] = ()
    script: Annotated[Path | None, "A shell script that the build runs last."] = None
    base_image: Annotated[str | None, values.image, "Its own base image."] = None
    gpu: Annotated[bool, "Give its cells an NVIDIA card and the driver axis."] = False
    env: Annotated[Variables, "Environment variables for the scenarios."] = {}
    variants: Annotated[dict[Node, Variables], "Named sets of variables, each a column."] = {}
    against: Annotated[
        dict[Node, tuple[Node, ...]], "Dependencies and their versions, each combination a column."
    ] = {}
    section: Annotated[str, "A heading under which reports show it apart."] = ""


class DriverKeys(Keys):
    gpu: Annotated[Line | None, "A part of the card's name."] = None
    runs_on: Annotated[tuple[Line, ...], "The labels of its GitHub runner."] = ()


class FilterKeys(Keys):
    needs_one_of = FILTERS
    if_lacking = "an entry with no axis would exclude every cell"

    @classmethod
    def types(cls) -> Mapping[str, Any]:
        return {**super().types(), **dict.fromkeys(FILTERS, Patterns)}


class LimitKeys(Keys):
    needs_one_of = tuple(METERS)
    if_lacking = "`up-to` is empty; write it like {heap: 3 MiB}"

    @classmethod
    def types(cls) -> Mapping[str, Any]:
        size, count = Annotated[float, values.size], Annotated[float, values.number]
        return {meter: size if unit_of(meter) == "bytes" else count for meter in METERS}


class KnownLeakKeys(FilterKeys):
    needs_one_of = ("scenario", *FILTERS)
    if_lacking = "a known leak needs a `scenario` or an axis"

    scenario: Annotated[Patterns, "Names or patterns."] = ("*",)
    link: Annotated[str | None, values.link, "The report upstream."] = None
    report: Annotated[Line, "That report's title, which also names one with no link."] = ""
    up_to: Annotated[LimitKeys | None, "Limits for one step, such as {heap: 3 MiB}."] = None


class MatrixKeys(SharedKeys):
    needs_one_of = ("libraries",)
    if_lacking = "a matrix needs at least one entry under `libraries`"
    ignored_prefixes = ("x-", ".")

    libraries: Annotated[dict[Node, LibraryKeys], "The libraries, by name."]
    drivers: Annotated[
        tuple[Node | dict[Node, DriverKeys], ...],
        "NVIDIA drivers: 580 is the host's own, and 590@580 a package on a host with 580.",
    ] = ()
    base_image: Annotated[str | None, values.image, "The image that cells are built on."] = None
    exclude: Annotated[tuple[FilterKeys, ...], "Filters for cells to leave out."] = ()
    known_leaks: Annotated[tuple[KnownLeakKeys, ...], "Leaks that do not fail the run."] = ()


class IcdKeys(Keys):
    library: Line | None = None
    platform: Pattern | None = None
    device: Pattern | None = None
    version: Pattern | None = None
    conda: CondaSpecs = ()
    conda_before: dict[Annotated[str, values.dotted], CondaSpecs] = {}
    apt: AptPackages = ()
    script: Path | None = None
    env: Annotated[dict[str, str], ReadBy(values.variables)] = {}
    vendor: Annotated[str | None, values.vendor] = None
    host_driver_only: bool = False
    product: Line = ""
