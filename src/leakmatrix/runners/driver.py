"""What the host lends a GPU cell: its driver's libraries, and CUPTI."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from leakmatrix.environments import store
from leakmatrix.errors import BuildError
from leakmatrix.hardware import VENDORS, cupti
from leakmatrix.matrix.cells import CUDA_VENDOR
from leakmatrix.runners.gpus import Gpu


def local_variables(variables: Mapping[str, str], gpu: Gpu | None) -> dict[str, str]:
    """A cell's variables for a process of this machine."""
    if not (gpu and (libraries := VENDORS[gpu.vendor].libraries())):
        return dict(variables)
    # Links to the driver's libraries alone: their own folder may hold another OpenCL loader.
    folder = store.entry("driver", store.digest(repr(libraries)))
    folder.mkdir(exist_ok=True)
    for name, file in libraries.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(file)
    return with_libraries(variables, str(folder), packaged=bool(gpu.user_driver))


def with_libraries(
    variables: Mapping[str, str], folder: str, packaged: bool = False
) -> dict[str, str]:
    """Put the host's driver on the loader's path: first, unless the cell asks for its own."""
    own = variables.get("LD_LIBRARY_PATH")
    path = [own, folder] if packaged else [folder, own]
    return {**variables, "LD_LIBRARY_PATH": ":".join(filter(None, path))}


def cupti_folder(gpu: Gpu | None, python: str | None = None) -> str | None:
    """NVIDIA's wheel, unless the environment of `python` has CUPTI or the wheel cannot be had."""
    if not (gpu and gpu.vendor == CUDA_VENDOR):
        return None
    if python:
        prefix = Path(python).parent.parent
        if cupti.find(map(str, [*prefix.glob("lib/python*/site-packages"), prefix])):
            return None
    from leakmatrix.environments import tools  # slow to import, and `check` seldom needs it

    with suppress(BuildError, OSError):  # the `device` meter needs no CUPTI
        version = "{}.{}".format(*sys.version_info)
        return str(tools.tool_folder(cupti.requirement(gpu.driver), version))
    return None
