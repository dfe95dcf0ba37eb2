"""Running other programs on this machine: git, uv and build scripts."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError

# Through these, the environment that leakmatrix itself runs in would reach into a cell.
_FOREIGN = re.compile(
    r"PYTHON.*|VIRTUAL_ENV|CONDA_.*|OCL_.*|OPENCL_.*|POCL_.*|LD_.*"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)"
    r"|PIP_(USER|TARGET|PREFIX|REQUIRE_VIRTUALENV)"
    r"|CC|CXX|CPATH|LIBRARY_PATH|(C|CXX|CPP|LD)FLAGS"
)
_LOG_CHARACTERS = 64_000


class CommandFailed(BuildError):
    """A command ran, and ended with this status."""

    def __init__(self, failure: str, status: int, output: bytes) -> None:
        super().__init__(failure, output.decode(errors="replace")[-_LOG_CHARACTERS:])
        self.status = status


def call(
    command: Sequence[str | Path],
    failure: str,
    *,
    variables: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    with_stderr: bool = False,
    may_prompt: bool = False,
) -> str:
    """Run with this machine's proxies, certificates and credentials; give what it printed.

    Whatever the command started ends with it, or with us, unless it `may_prompt` at our terminal.
    """
    inherited = {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}
    # Files, because a pipe would stay open for as long as any child of the command lives.
    with TemporaryFile() as out, TemporaryFile() as err:
        try:
            with nullcontext() if may_prompt else _process_group() as group:
                status = subprocess.call(
                    command,
                    env={**inherited, **(variables or {})},
                    cwd=cwd or cache_dir("scratch"),  # away from any project's settings
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=out if with_stderr else err,
                    process_group=group,
                )
        except (OSError, ValueError) as error:
            raise BuildError(f"{failure}: {error}") from error
        if status:
            raise CommandFailed(failure, status, _end_of(out) + _end_of(err))
        out.seek(0)
        return os.fsdecode(out.read())


@contextmanager
def _process_group() -> Iterator[int]:
    """A process group that is killed when its leader's input closes, as even our SIGKILL does."""
    leader = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    with subprocess.Popen(leader, stdin=subprocess.PIPE, process_group=0) as process:
        yield process.pid


def _end_of(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_CHARACTERS))
    return file.read()
