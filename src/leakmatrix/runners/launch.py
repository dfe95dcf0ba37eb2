"""One Python program to run, and what can run it. Light to import, for `check`."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from leakmatrix.environments.environment import Environment
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.watchdog import Watchdog


@dataclass(frozen=True, kw_only=True)
class Launch:
    environment: Environment
    arguments: tuple[str, ...]  # to the interpreter
    folders: tuple[Path, ...]  # of the host, which the program sees under the launcher's `root`
    variables: Mapping[str, str]
    memory: int
    gpu: Gpu | None
    writable: tuple[Path, ...] = ()  # further folders, whose changes the host gets back
    network: bool = False  # for a container


class Launcher(Protocol):
    root: str  # what to put before a path of the host to get the same path inside a cell
    watchdog: Watchdog

    def execute(self, launch: Launch) -> Generator[bytes, None, None]:
        """Yield the program's output. Closing the generator ends it and all that it started."""

    def fault(self) -> str | None:
        """What has stopped the launcher as a whole from working, if anything has."""

    def close(self) -> None:
        """End whatever still runs, from any thread."""
