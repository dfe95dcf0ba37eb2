"""Python tools for the probe, in folders of their own so that no cell is changed."""

import sys
from pathlib import Path

from leakmatrix.images import store
from leakmatrix.images.processes import call
from leakmatrix.images.pypi import platform_options
from leakmatrix.images.workbench import uv_command, uv_settings

MEMRAY = "memray>=1.15,<2"
PYTEST = "pytest>=8.3,<10"


def tool_folder(requirement: str, python: str) -> Path:
    """A cached folder to put last on the path of that version of Python. Raises BuildError."""
    release = ".".join(python.split(".")[:2])

    def fill(to: Path) -> None:
        command = [*uv_command(), "pip", "install", f"--python={sys.executable}", "--no-build"]
        command += [f"--python-version={release}", *platform_options(), f"--target={to}"]
        call([*command, requirement], f"cannot install {requirement}", variables=uv_settings())

    return store.folder("tools", store.digest(requirement, release, platform_options()), fill)
