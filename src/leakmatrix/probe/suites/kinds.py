"""Which suite a path of a job is."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator

from leakmatrix.model.protocol import Job
from leakmatrix.probe.sources.recognition import is_program
from leakmatrix.probe.suites.base import Suite
from leakmatrix.probe.suites.ctest import CTest
from leakmatrix.probe.suites.go import GoTest
from leakmatrix.probe.suites.gtest import GoogleTest
from leakmatrix.probe.suites.native import NativeSuite
from leakmatrix.probe.suites.pytest.suite import Pytest
from leakmatrix.probe.suites.scenarios import ScenarioFile
from leakmatrix.probe.suites.script import Script

NATIVE: dict[str, type[NativeSuite]] = {"gtest": GoogleTest, "ctest": CTest, "go": GoTest}


@contextlib.contextmanager
def open_suite(job: Job, path: str) -> Iterator[Suite]:
    kind: type[Suite]
    if path in job.suites:
        kind = NATIVE[job.suites[path].kind]
    else:
        kind = Pytest if path in job.tests else Script if is_program(path) else ScenarioFile
    folder = tempfile.TemporaryDirectory(prefix="leakmatrix-")
    with folder as scratch, contextlib.closing(kind(job, path, scratch)) as suite:
        yield suite
