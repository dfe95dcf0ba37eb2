"""Makes a plan into a cached folder, and never changes the system."""

import os
import re
import shutil
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from leakmatrix.environments import conda, layout, store
from leakmatrix.environments.environment import Environment
from leakmatrix.environments.plan import BuildPlan
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.programs import call
from leakmatrix.stored import write_whole

_LAUNCHER = re.compile(
    rb"\A#!(?:/bin/sh\n'''exec' '?)?%b/+bin/python.*\n(?:' '''\n)?" % layout.PREFIX.encode()
)


def debian_versions(recipe: Recipe) -> list[str]:
    """The versions of the cell's Debian packages on this machine, which must have them all."""
    found = {spec: _installed_version(spec) for spec in (*recipe.icd.apt_specs, *recipe.apt)}
    if missing := [spec for spec, version in found.items() if not version]:
        raise Unavailable(
            f"this machine lacks Debian's {', '.join(missing)}: install it, or use --runner docker"
        )
    return list(found.values())


def build_folder(plan: BuildPlan) -> Environment:
    folder = store.folder("cells", plan.key, lambda to: _fill(plan, to))
    base = (
        [f"without its base image {plan.recipe.base_image.rpartition('/')[2]}"]
        if plan.recipe.base_image
        else []
    )
    return Environment(
        location=str(folder),
        python=str(folder / "bin" / "python"),
        variables=_variables(plan, folder),
        digest=store.digest(plan.key, debian_versions(plan.recipe)),
        origin=", ".join(["a folder built from the recipe", *base, *plan.notes]),
        installed=plan.installed,
    )


def _fill(plan: BuildPlan, folder: Path) -> None:
    recipe = plan.recipe
    conda.install(plan.pins.conda, folder, channel=plan.channel)
    if recipe.icd_script is not None:
        _run_script(recipe.icd_script, f"the script of {recipe.icd.name} failed", plan, folder)
    layout.write_icd(recipe.icd, folder, str(folder))
    for file_set in plan.file_sets:
        _add(file_set.folder(), folder)
    if recipe.script is not None:
        _run_script(recipe.script, "the build script failed", plan, folder)


def _run_script(script: bytes, failure: str, plan: BuildPlan, folder: Path) -> None:
    _unshare(folder)
    with store.scratch() as scratch:
        (scratch / "script").write_bytes(script)
        (scratch / "script").chmod(0o755)
        (scratch / "work").mkdir()
        command = layout.script_command(script, str(scratch / "script"))
        variables = _variables(plan, folder)
        call(command, failure, variables=variables, cwd=scratch / "work", with_stderr=True)


def _variables(plan: BuildPlan, folder: Path) -> dict[str, str]:
    return layout.variables(plan.recipe, str(folder), {p.name for p in plan.pins.conda})


def _add(files: Path, folder: Path) -> None:
    """Link installed packages into the folder, and point their launchers at its Python."""
    add_files(files, folder, _link)
    start = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python\" \"$0\" \"$@\"\n' '''\n"
    for source in filter(Path.is_file, files.glob("bin/*")):
        if _LAUNCHER.match(data := source.read_bytes()):
            write_whole(folder / "bin" / source.name, _LAUNCHER.sub(start, data))
            (folder / "bin" / source.name).chmod(0o755)


def add_files(files: Path, to: Path, copy: Callable[[str, str], object]) -> None:
    ignore = shutil.ignore_patterns(store.WHOLE)
    shutil.copytree(files, to, ignore=ignore, copy_function=copy, dirs_exist_ok=True)


def _link(source: str, target: str) -> None:
    """A hard link where the disk allows one."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _unshare(folder: Path) -> None:
    """Replace hard links by copies, so that a script that edits a file changes no other cell."""
    for path in list(folder.rglob("*")):
        if not path.is_symlink() and path.is_file() and path.stat().st_nlink > 1:
            shutil.copy2(path, folder / ".copy")
            path.unlink()  # first, because ext4 flushes a file that is renamed over another
            (folder / ".copy").rename(path)


def _installed_version(spec: str) -> str:
    """Empty if the package is absent, or is not of a series that was asked for, as in `22.3*`."""
    name, _, asked = spec.partition("=")
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\\n", "--", name]
    try:
        rows = [row.partition(" ") for row in call(query, "not installed").splitlines()]
    except BuildError:
        return ""
    versions = (version for status, _, version in rows if status == "installed")
    return next((each for each in versions if "*" not in asked or fnmatch(each, asked)), "")
