"""Builds a package with the cell's own back end, and installs it into a folder of its own.

A script, which needs no pip and fetches nothing.
"""

from __future__ import annotations

import compileall
import functools
import importlib
import json
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

TESTS = {"test", "tests"}  # which old releases often install by mistake
ENTRY = "#!/usr/bin/env {}\nimport sys, {module}\nsys.exit({module}.{attr}())\n"


def build_wheel(backend: str, path: list[str]) -> Path:
    sys.path[:1] = map(os.path.abspath, path)
    module, *attributes = backend.split(":")
    try:
        hooks = importlib.import_module(module)
    except ImportError as error:
        sys.exit(f"{error}: install the `requires` of [build-system] in this environment")
    hooks = functools.reduce(getattr, ".".join([*attributes, "build_wheel"]).split("."), hooks)
    os.mkdir(folder := os.path.abspath(".leakmatrix-wheel"))
    return Path(folder, hooks(folder))  # type: ignore[operator]


def install(wheel: Path, overlay: Path) -> None:
    site, scripts = overlay / "site", overlay / "bin"
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, site), 0o755)
    scripts.mkdir()
    places = {"purelib": site, "platlib": site, "scripts": scripts}
    for part in list(site.glob("*.data/*")):
        shutil.copytree(part, places.get(part.name, overlay), dirs_exist_ok=True)
        shutil.rmtree(part)
    python = os.path.basename(sys.executable)
    for script in scripts.iterdir():
        shebang = f"#!/usr/bin/env {python}".encode()
        script.write_bytes(re.sub(rb"\A#!pythonw?", shebang, script.read_bytes()))
    for package in metadata.distributions(path=[str(site)]):
        for entry in (each for each in package.entry_points if each.group == "console_scripts"):
            text = ENTRY.format(python, module=entry.module, attr=entry.attr)
            (scripts / entry.name).write_text(text)
            (scripts / entry.name).chmod(0o755)
    compileall.compile_dir(site, quiet=2)  # no measured process writes bytecode


def modules_in(folder: Path) -> Iterator[str]:
    """The outermost modules and packages. Others may share a namespace package."""
    for path in folder.iterdir():
        name = path.name.partition(".")[0]
        if path.suffix in (".py", ".so") or any(path.glob("__init__.*")):
            yield name
        elif path.is_dir() and path.name.isidentifier() and name != "__pycache__":
            yield from (f"{name}.{inner}" for inner in modules_in(path))


def modules_of_installed(project: str) -> set[str]:
    """The top-level names of the environment's own copy."""
    names = {project.replace("-", "_")}
    for package in metadata.distributions(name=project):
        names.update((package.read_text("top_level.txt") or "").split())
        names.update(
            re.findall(r"(?m)^(\w+)(?:/__init__)?\.py,", package.read_text("RECORD") or "")
        )
    return names - TESTS


def main(project: str, overlay: str, wheel: str, backend: str, path: list[str]) -> None:
    top, hook = Path(overlay), Path(__file__).with_name("sitecustomize.py")
    installed = modules_of_installed(project)
    install(Path(wheel) if wheel else build_wheel(backend, path), top)
    if not (built := sorted(modules_in(top / "site"))):
        sys.exit(f"the wheel of {project} holds no module")
    lacking = sorted(installed - {name.partition(".")[0] for name in built})
    (top / "hook").mkdir()
    (top / "hook/built").write_text(" ".join(built), "utf-8")
    (top / "hook/lacking").write_text(" ".join(lacking), "utf-8")
    shutil.copyfile(hook, top / "hook" / hook.name)
    shutil.rmtree(top / "source")


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
