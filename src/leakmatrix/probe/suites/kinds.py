"""Which suite a path of a job is."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator

from leakmatrix.model.protocol import Job
from leakmatrix.probe.suites.base import Suite
from leakmatrix.probe.suites.ctest import CTest
from leakmatrix.probe.suites.go import GoTest
from leakmatrix.probe.suites.gtest import GoogleTest
from leakmatrix.probe.suites.native import NativeSuite
from leakmatrix.probe.suites.pytest.suite import Pytest
from leakmatrix.probe.suites.scenarios import ScenarioFile

NATIVE: dict[str, type[NativeSuite]] = {"gtest": GoogleTest, "ctest": CTest, "go": GoTest}


@contextlib.contextmanager
def open_suite(job: Job, path: str) -> Iterator[Suite]:
    kind = Pytest if path in job.tests else ScenarioFile
    with tempfile.TemporaryDirectory(prefix="leakmatrix-") as scratch:
        yield kind(job, path, scratch)
