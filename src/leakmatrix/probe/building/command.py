"""Runs a build command with the cell's own compilers. A script: its argument is JSON."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
PULSE = 5  # seconds between two signs of life


def adopt(folder: Path) -> None:
    """Files that were sent to a container are root's, and git and many builds mind that."""
    if folder.stat().st_uid != os.getuid():
        given = folder.rename(folder.with_name("given"))
        shutil.copytree(given, folder, symlinks=True)
        shutil.rmtree(given)


def wrap_compilers(tools: Path, wrappers: dict[str, str], real_path: str) -> None:
    """Each keeps its symbols, and goes through ccache where there is one."""
    names, path = {*COMPILERS}, os.environ.get("PATH", os.defpath)
    for variable in ("CC", "CXX"):
        chosen = os.environ.get(variable) or sysconfig.get_config_var(variable) or ""
        folder, name = os.path.split(chosen.partition(" ")[0])
        if folder and variable in os.environ:
            path = f"{folder}:{path}"
            os.environ[variable] = chosen.removeprefix(f"{folder}/")
        names.add(name)
    ccache = shutil.which("ccache")
    (tools / "cached").mkdir()
    for name in [*names - {"", "ccache", "sccache"}, "strip"]:
        if shutil.which(name, path=path):
            (tools / name).write_text(wrappers.get(name, wrappers["cc"]))
            (tools / name).chmod(0o755)
            if ccache:
                (tools / "cached" / name).symlink_to(ccache)
    if ccache:  # CMake would take a wrapper's folder for the toolkit's
        os.environ.setdefault("CMAKE_CUDA_COMPILER_LAUNCHER", ccache)
    os.environ.update({"PATH": f"{tools}:{path}", real_path: f"{tools}/cached:{path}"})


def main(source: str, start: str, command: str, wrappers: dict[str, str], real_path: str) -> int:
    adopt(Path(source))
    with tempfile.TemporaryDirectory() as tools:
        wrap_compilers(Path(tools), wrappers, real_path)
        build = subprocess.Popen(["/bin/sh", "-ec", command], cwd=start, stdout=sys.stderr)
        while True:
            try:
                return build.wait(PULSE)
            except subprocess.TimeoutExpired:
                print(flush=True)


if __name__ == "__main__":
    sys.exit(main(**json.loads(sys.argv[1])))
