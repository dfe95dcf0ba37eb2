"""The folder that puts the probe into a cell at run time, so that editing it rebuilds nothing."""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.errors import LeakmatrixError
from leakmatrix.model.names import LIBRARY

PACKAGE = Path(__file__).parents[1]
IN_CELL = ("model", "hardware", "probe")
FLAGS = ("-shared", "-fPIC", "-O2", "-nostdlib", "-U_FORTIFY_SOURCE", "-fno-stack-protector")

# pynvml has a folder of its own, so that a scenario sees the cell's copy or none. Imports
# make no garbage, so the collector is kept away from what they make.
ENTRY = b"""\
import gc, os, sys
gc.disable()
sys.dont_write_bytecode = True
folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:0] = [folder, os.path.join(folder, "tools")]
from leakmatrix.probe.main import main
gc.freeze()
gc.enable()
main(folder)
"""


def _contents() -> dict[str, bytes]:
    pynvml = importlib.util.find_spec("pynvml")
    if not (pynvml and pynvml.origin):
        raise LeakmatrixError("nvidia-ml-py is missing: install leakmatrix with its dependencies")
    sources = [
        PACKAGE / "__init__.py",
        PACKAGE / "pytest_plugin/__init__.py",  # the toolkit shadows an installed leakmatrix
        *(path for part in IN_CELL for path in (PACKAGE / part).rglob("*.py")),
        *PACKAGE.glob("probe/native/*.[ch]"),
    ]
    return {
        "probe_main.py": ENTRY,
        "tools/pynvml.py": Path(pynvml.origin).read_bytes(),
        **{str(path.relative_to(PACKAGE.parent)): path.read_bytes() for path in sorted(sources)},
    }


def _compile(folder: Path) -> None:
    if system := shutil.which("cc") or shutil.which("gcc") or shutil.which("clang"):
        compiler = [system]
    else:
        from leakmatrix.environments.compiler import c_compiler

        compiler = c_compiler()
    sources = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.c"))
    command = [*compiler, *FLAGS, "-o", LIBRARY, *sources, "-lgcc"]  # arm64 calls it for atomics
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LeakmatrixError(f"{compiler[0]} could not build the meters' library:\n{done.stderr}")


@functools.cache
def _build(root: Path) -> Path:
    contents = _contents()
    digest = hashlib.sha256(repr((os.uname().machine, FLAGS, [*contents])).encode())
    for data in contents.values():
        digest.update(data)
    folder = root / f"leakmatrix-{digest.hexdigest()[:16]}"
    if folder.exists():
        return folder

    import compileall

    with tempfile.TemporaryDirectory(dir=root, prefix=".partial-") as scratch:
        partial = Path(scratch, "toolkit")
        for name, data in contents.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(data)
        _compile(partial)
        compileall.compile_dir(partial, quiet=2, ddir="")
        try:
            partial.rename(folder)
        except OSError:
            if not folder.exists():  # else another run was quicker
                raise
    return folder


def toolkit() -> Path:
    """Run `PYTHON FOLDER/probe_main.py JOB_JSON`. The folder's name is a hash of its sources."""
    return _build(cache_dir("toolkits"))
