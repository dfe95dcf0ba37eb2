"""Runs cells as processes of this machine."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

from leakmatrix.images.builders import Builder
from leakmatrix.matrix.cells import Cell
from leakmatrix.runners import driver
from leakmatrix.runners.base import Launch
from leakmatrix.runners.gpus import Gpu, local_gpus
from leakmatrix.runners.machine import Capacity, local_capacity
from leakmatrix.runners.watch import Broken, Watch

GRACE = 5  # seconds that a program has to end by itself


class LocalRunner:
    name = "local"
    place = "on the host, outside a container"
    root = ""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.watch = Watch()

    def capacity(self) -> Capacity:
        return local_capacity()

    def gpus(self, cell: Cell) -> Sequence[Gpu]:
        return local_gpus()

    def fault(self) -> None:
        return None

    def close(self) -> None:
        self.watch.stop()

    def execute(self, launch: Launch) -> Generator[bytes, None, None]:
        with (
            self.watch.running(),
            tempfile.TemporaryDirectory(prefix="leakmatrix-", ignore_cleanup_errors=True) as home,
            tempfile.TemporaryFile() as log,
        ):
            variables = {**launch.variables, "HOME": home, "TMPDIR": home}
            if launch.gpu:
                variables = driver.with_libraries(variables, str(driver.library_folder()))
            process = subprocess.Popen(
                [launch.environment.python, *launch.arguments],
                env=variables,
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not reach a scenario and pass for its error
            )
            try:
                yield from self.watch.follow(_output(process))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
            finally:
                _end(process)
            if process.returncode:
                log.seek(0)
                raise Broken(f"the probe ended with status {process.returncode}", log.read())


def _output(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    assert process.stdout
    with process.stdout as pipe:
        yield from iter(lambda: os.read(pipe.fileno(), 1 << 16), b"")


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
