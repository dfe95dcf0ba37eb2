"""What makes a prefix a cell: its one ICD, and the variables that lead to nothing else."""

import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from leakmatrix.environments.recipe import Recipe
from leakmatrix.matrix.icds import Icd

REVISION = 1  # part of every cell's key: raise it when the same inputs come to give other files
PREFIX = "/opt/cell"  # inside an image
VENDORS = "etc/OpenCL/vendors"
DRIVER = "cuda-compat"  # where a packaged driver has its libraries
DRIVER_LIBRARY = f"{PREFIX}/{DRIVER}/libcuda.so.1"
# tinygrad looks for the driver in fixed folders, and not along LD_LIBRARY_PATH.
DRIVER_LINKS = ("usr/local/lib/libcuda.so", "usr/local/lib/libcuda.so.1")
_LOADER = "etc/leakmatrix/loader"
SEARCH_PATHS = ("PATH", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def write_icd(icd: Icd, folder: Path, seen_as: str) -> list[str]:
    """Make the cell's ICD the only one, whatever its packages brought; give the paths written."""
    shutil.rmtree(folder / VENDORS, ignore_errors=True)
    (folder / VENDORS).mkdir(parents=True)
    if not (library := icd.library_in(seen_as)):
        return [VENDORS]
    (folder / VENDORS / "cell.icd").write_text(library + "\n")
    (folder / _LOADER).mkdir(parents=True)
    links = [f"{_LOADER}/libOpenCL.so", f"{_LOADER}/libOpenCL.so.1"]
    for link in links:
        (folder / link).symlink_to("../../../lib/libOpenCL.so.1")
    return [f"{VENDORS}/cell.icd", *links]


def variables(
    recipe: Recipe,
    prefix: str,
    conda_names: Collection[str],
    inherited: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The search paths go on with those that are `inherited` from a base image."""
    found = {
        "PATH": f"{prefix}/bin",
        "LANG": "C.UTF-8",
        "CONDA_PREFIX": prefix,
        "PYTHONNOUSERSITE": "1",
        # The one setting on which ocl-icd and Khronos's loader agree.
        "OCL_ICD_VENDORS": f"{prefix}/{VENDORS}",
        "CPATH": f"{prefix}/include",
        "LIBRARY_PATH": f"{prefix}/lib",
        "LD_LIBRARY_PATH": f"{prefix}/{DRIVER}" if recipe.driver else "",
    }
    own = recipe.icd.variables(prefix)
    if recipe.icd.library:
        # Whoever asks for "the system's" loader gets one that knows OPENCL_LAYERS, never CUDA's.
        found["LD_LIBRARY_PATH"] += f":{prefix}/{_LOADER}"
        found["OPENCL_PATH"] = f"{prefix}/lib/libOpenCL.so.1"  # for tinygrad
    inherited = {"PATH": _SYSTEM_PATH, **(inherited or {})}
    for name in SEARCH_PATHS:
        folders = f"{found.pop(name)}:{own.pop(name, '')}:{inherited.get(name, '')}".split(":")
        if path := ":".join(dict.fromkeys(filter(None, folders))):
            found[name] = path
    if recipe.icd.library and inherited.get("OCL_ICD_FILENAMES"):
        found["OCL_ICD_FILENAMES"] = ""  # it would add the base image's ICDs
    found |= own
    if "gcc" in conda_names:
        found |= {"CC": "gcc", "CGO_ENABLED": "1"}
    if "gxx" in conda_names:
        found["CXX"] = "g++"
    if {"go", "go-nocgo"} & set(conda_names):
        found["GOTOOLCHAIN"] = "local"
    return found


def script_command(script: bytes, path: str) -> list[str]:
    """Run a shell script, under bash unless it names another, so that any failed line fails it."""
    first_line = script.partition(b"\n")[0]
    if first_line.startswith(b"#!") and not re.search(rb"[/ ](ba)?sh\b", first_line):
        return [path]
    return ["bash", "-e", path]
