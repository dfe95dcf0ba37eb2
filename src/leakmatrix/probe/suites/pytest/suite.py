"""A file of pytest's tests, as the probe sees it. The rest of this folder runs in the worker."""

from __future__ import annotations

import json

from leakmatrix.probe.suites.base import PythonSuite


class Pytest(PythonSuite):
    def worker(self, entry: int | str) -> tuple[str, list[str]]:
        job = self.job
        order = {
            "path": self.path,
            "names": job.tests[self.path],
            "entry": entry,
            # Rewriting a file's asserts takes a quarter of each process's start.
            "options": [*job.pytest_options, *["--assert=plain"] * job.quick],
            "devices": job.devices,
            "tools": job.tools,
            "asking": job.pytest,
            "imports": self.imports,
        }
        return "suites.pytest.main", [json.dumps(order)]
