"""Running a build's commands on this machine."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError

# Through these, the environment that leakmatrix itself runs in would reach into a cell.
_FOREIGN = re.compile(
    r"PYTHON.*|VIRTUAL_ENV|CONDA_.*|OCL_.*|OPENCL_.*|POCL_.*|LD_.*"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)"
    r"|PIP_(USER|TARGET|PREFIX|REQUIRE_VIRTUALENV)"
    r"|CC|CXX|CPATH|LIBRARY_PATH|(C|CXX|CPP|LD)FLAGS"
)
_USER_INFO = re.compile(r"(?<=://)[^/@\s]+@")
_LOG_CHARACTERS = 64_000


def call(
    command: Sequence[str | Path],
    failure: str,
    *,
    variables: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    with_stderr: bool = False,
) -> str:
    """Run with this machine's proxies, certificates and credentials; give what it printed."""
    inherited = {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}
    try:
        done = subprocess.run(
            command,
            env={**inherited, **(variables or {})},
            cwd=cwd or cache_dir("scratch"),  # away from any project's settings
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_stderr else subprocess.PIPE,
            check=False,
        )
    except (OSError, ValueError) as error:
        raise BuildError(f"{failure}: {error}") from error
    if done.returncode:
        raise build_error(failure, done.stdout + (done.stderr or b""))
    return os.fsdecode(done.stdout)


def build_error(failure: str, output: bytes) -> BuildError:
    """An error with the end of a log. Logs are published, so addresses lose their passwords."""
    log = without_passwords(output.decode(errors="replace"))[-_LOG_CHARACTERS:]
    return BuildError(without_passwords(failure), log)


def without_passwords(text: str) -> str:
    return _USER_INFO.sub("", text)
