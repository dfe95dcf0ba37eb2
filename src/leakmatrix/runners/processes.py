"""Runs programs as processes of this machine."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress

from leakmatrix.runners.launch import Launch
from leakmatrix.runners.watchdog import Broken, Watchdog

GRACE = 5  # seconds that a program has to end by itself


class Processes:
    root = ""

    def __init__(self) -> None:
        self.watchdog = Watchdog()

    def fault(self) -> None:
        return None

    def close(self) -> None:
        self.watchdog.stop()

    def variables(self, launch: Launch, scratch: str) -> dict[str, str]:
        return dict(launch.variables)

    def execute(self, launch: Launch) -> Generator[bytes, None, None]:
        with (
            self.watchdog.running(),
            tempfile.TemporaryDirectory(prefix="leakmatrix-", ignore_cleanup_errors=True) as cwd,
            tempfile.TemporaryFile() as log,
        ):
            process = subprocess.Popen(
                [launch.environment.python, *launch.arguments],
                env=self.variables(launch, cwd),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not reach a scenario and pass for its error
            )
            try:
                yield from self.watchdog.follow(_output(process))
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
