"""A Python file of scenarios."""

from __future__ import annotations

import json

from leakmatrix.probe.suites.base import PythonSuite


class ScenarioFile(PythonSuite):
    def worker(self, entry: int | str) -> tuple[str, list[str]]:
        return "worker.loading", [self.path, json.dumps(entry), self.imports]
