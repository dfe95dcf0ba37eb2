"""Python tools for the probe, in folders of their own so that no cell is changed."""

import sys
from pathlib import Path

from leakmatrix.environments import conda, indexes, store
from leakmatrix.environments.installer import uv_command
from leakmatrix.environments.pypi import platform_options
from leakmatrix.environments.recipe import python_specs
from leakmatrix.programs import call

MEMRAY = "memray>=1.15,<2"
PYTEST = "pytest>=8.3,<10"


def tool_folder(requirement: str, python: str) -> Path:
    """A cached folder to put last on the path of that version of Python. Raises BuildError."""
    release = ".".join(python.removesuffix("t").split(".")[:2])
    abi = release + "t" * python.endswith("t")

    def fill(to: Path) -> None:
        interpreter = sys.executable
        if abi != release:  # uv picks free-threaded wheels only for such an interpreter
            interpreter = f"{conda.tools(conda.solve(python_specs(abi)))}/bin/python"
        command = [*uv_command(), "pip", "install", f"--python={interpreter}", "--no-build"]
        command += [f"--python-version={release}", *platform_options(), f"--target={to}"]
        failure = f"cannot install {requirement}"
        indexes.learn_secrets()
        call([*command, requirement], failure, variables=indexes.uv_settings())

    return store.folder("tools", store.digest(requirement, abi, platform_options()), fill)
