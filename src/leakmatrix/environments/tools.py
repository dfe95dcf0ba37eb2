"""Python tools for the probe, in folders of their own so that no cell is changed."""

import sys
from contextlib import suppress
from pathlib import Path

from leakmatrix.environments import conda, indexes, store
from leakmatrix.environments.installer import uv_command
from leakmatrix.environments.pypi import platform_options
from leakmatrix.environments.recipe import python_specs
from leakmatrix.errors import BuildError
from leakmatrix.programs import call

MEMRAY = "memray>=1.15,<2"
PYTEST = "pytest>=8.3,<10"

_failed: dict[Path, BuildError] = {}  # with no network, each further try would wait as long


def tool_folder(
    requirement: str, python: str, *, bytecode: bool = False, at_hand: str | None = None
) -> Path:
    """A cached folder to put last on the path of that version of Python. Raises BuildError.

    A measured process writes no `bytecode`, and would compile the tool at each start. `at_hand` is
    an interpreter of that version on this machine, which saves fetching one to write it.
    """
    release = ".".join(python.removesuffix("t").split(".")[:2])
    abi = release + "t" * python.endswith("t")

    def of_that_version() -> str:
        return at_hand or f"{conda.tools(conda.solve(python_specs(abi)))}/bin/python"

    def fill(to: Path) -> None:
        # uv picks free-threaded wheels only for such an interpreter.
        interpreter = sys.executable if abi == release else of_that_version()
        command = [*uv_command(), "pip", "install", f"--python={interpreter}", "--no-build"]
        command += [f"--python-version={release}", *platform_options(), f"--target={to}"]
        failure = f"cannot install {requirement}"
        indexes.learn_secrets()
        call([*command, requirement], failure, variables=indexes.uv_settings())
        if bytecode:
            with suppress(BuildError):  # it then only starts more slowly
                options = "-q", "--invalidation-mode=checked-hash"
                call([of_that_version(), "-I", "-m", "compileall", *options, to], failure)

    key = store.digest(requirement, abi, platform_options(), bytecode)
    if error := _failed.get(path := store.entry("tools", key)):
        raise error
    try:
        return store.folder("tools", key, fill)
    except BuildError as failure:
        _failed[path] = failure
        raise
