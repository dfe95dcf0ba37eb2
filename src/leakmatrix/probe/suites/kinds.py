"""Which suite a path of a job is."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from leakmatrix.model.protocol import Job
from leakmatrix.probe.sources.recognition import is_program
from leakmatrix.probe.suites.base import Suite
from leakmatrix.probe.suites.pytest.suite import Pytest
from leakmatrix.probe.suites.scenarios import ScenarioFile
from leakmatrix.probe.suites.script import Script

if TYPE_CHECKING:
    from leakmatrix.probe.suites.native import NativeSuite


def native(kind: str) -> type[NativeSuite]:
    from leakmatrix.probe.suites import ctest, go, gtest  # slow to import

    kinds: dict[str, type[NativeSuite]]
    kinds = {"gtest": gtest.GoogleTest, "ctest": ctest.CTest, "go": go.GoTest}
    return kinds[kind]


@contextlib.contextmanager
def open_suite(job: Job, path: str) -> Iterator[Suite]:
    kind: type[Suite]
    if path in job.suites:
        kind = native(job.suites[path].kind)
    else:
        kind = Pytest if path in job.tests else Script if is_program(path) else ScenarioFile
    folder = tempfile.TemporaryDirectory(prefix="leakmatrix-")
    with folder as scratch, contextlib.closing(kind(job, path, scratch)) as suite:
        yield suite
