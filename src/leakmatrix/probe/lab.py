"""The conditions under which every subject runs, and the meters that watch it."""

from __future__ import annotations

import contextlib
import os
import resource
from collections.abc import Iterator, Mapping, Sequence

from leakmatrix.hardware.host import available_memory
from leakmatrix.model.protocol import Job
from leakmatrix.probe.meters.base import Setting
from leakmatrix.probe.meters.readers import Meters
from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.subject import Subject, launch
from leakmatrix.probe.process.template import Template
from leakmatrix.probe.process.tree import Tree

MALLOC = {
    "tcache_count": 0,  # freed blocks in these slowly filling caches would count as used
    "arena_max": 1,  # each further arena maps 64 MiB, whenever threads happen to meet
    # The highest that glibc would choose by itself. Large scratch blocks then cause no page
    # faults, which makes such steps several times cheaper.
    "mmap_threshold": 32 << 20,
    "trim_threshold": 64 << 20,
}
# These start coverage.py in every Python process, and its records would read as growth.
COVERAGE = ("COVERAGE_PROCESS_", "COV_CORE_")


class Lab:
    def __init__(self, toolkit: str, job: Job) -> None:
        self.meters = Meters(Setting(toolkit, job), Tree())
        self.memory = int(0.9 * available_memory())
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 16), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith(COVERAGE)},
            "LEAKMATRIX_GAUGE": gauges.PREFIX,
            "PYTHONMALLOC": "malloc",  # puts Python's objects on the heap meter
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONUNBUFFERED": "1",
        }
        lists = {
            "PYTHONPATH": toolkit,
            "LD_PRELOAD": self.meters.setting.library,
            "OPENCL_LAYERS": self.meters.setting.library,
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in MALLOC.items()),
        }
        for name, value in lists.items():
            self.variables[name] = ":".join(filter(None, [value, os.environ.get(name)]))

    @contextlib.contextmanager
    def launch(
        self,
        command: Sequence[str],
        memory: int | None = None,
        template: Template | None = None,
        more: Mapping[str, str] | None = None,
    ) -> Iterator[Subject]:
        """Start a subject, and turn the meters on it."""
        limit = min(memory or self.memory, self.memory)
        variables = {**self.variables, **self.meters.variables(), **(more or {})}
        start = template.launch if template else launch
        with start(command, variables, self.meters.tree, limit) as subject:
            self.meters.watch(subject)
            yield subject
