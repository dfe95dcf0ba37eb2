"""Does the work of native/gtest.c for a static binary, which loads no library, from outside.

Its report goes to a pipe that is full, so it waits there until more steps are ordered.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time

from leakmatrix.probe.process.subject import fate_of

CHANNEL, SET_PIPE_SIZE = 3, 1031


def _tell(message: object) -> None:
    os.write(CHANNEL, json.dumps(message).encode() + b"\n")


def _stop(**why: str) -> None:
    _tell(why)
    sys.exit(1)


def _full_pipe(path: str) -> int:
    os.mkfifo(f"{path}.next")
    pipe = os.open(f"{path}.next", os.O_RDWR)
    os.write(pipe, b" " * fcntl.fcntl(pipe, SET_PIPE_SIZE, 1))
    os.rename(f"{path}.next", path)
    return pipe


def _wait_until_opened(path: str, binary: subprocess.Popen[bytes]) -> None:
    while (code := binary.poll()) is None:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{binary.pid}/fd") as descriptors:
            if any(os.readlink(each) == path for each in descriptors):
                return
        time.sleep(0.0001)
    _stop(error=f"{fate_of(code)} before the measurement ended")


def main() -> None:
    path = os.path.join(tempfile.gettempdir(), "report.xml")
    pipe, run, output = _full_pipe(path), 0, f"xml:{path}"
    command = [*sys.argv[1:], f"--gtest_output={output}"]
    binary = subprocess.Popen(command, env={**os.environ, "GTEST_OUTPUT": output})
    _tell({"checks_children": True})
    with open(CHANNEL, "rb", closefd=False) as orders:
        for order in orders:
            for _ in range(int(order)):
                _wait_until_opened(path, binary)
                with open(path, errors="replace") as opened:
                    full, pipe, run = pipe, _full_pipe(path), run + 1
                    os.close(full)
                    report = opened.read()
                if "<failure" in report:
                    _stop(error=f"the test failed in run {run}")
                if ' result="skipped"' in report or ' timestamp="19' in report:
                    _stop(skipped="the test skips itself")
            _wait_until_opened(path, binary)
            _tell(0)
    binary.kill()
