"""The interpreter that makes a plan into a cached folder. It never changes the system."""

import os
import re
import shutil
from pathlib import Path

from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.images import conda, layout, store
from leakmatrix.images.environment import Environment
from leakmatrix.images.plan import Plan
from leakmatrix.images.processes import call
from leakmatrix.images.recipe import Recipe

_LAUNCHER = re.compile(
    rb"\A#!(?:/bin/sh\n'''exec' '?)?%b/+bin/python.*\n(?:' '''\n)?" % layout.PREFIX.encode()
)


def require_debian_packages(recipe: Recipe) -> None:
    if missing := [name for name in recipe.apt if not _is_installed(name)]:
        raise Unavailable(
            f"this machine lacks Debian's {', '.join(missing)}: install it, or use --runner docker"
        )


def build_folder(plan: Plan) -> Environment:
    folder = store.folder("cells", plan.key, lambda to: _fill(plan, to))
    return Environment(
        location=str(folder),
        python=str(folder / "bin" / "python"),
        variables=_variables(plan, folder),
        digest=plan.key,
        origin=", ".join(["a folder built from the recipe", *plan.notes]),
    )


def _fill(plan: Plan, folder: Path) -> None:
    conda.install(plan.pins.conda, folder, channel=plan.channel)
    layout.write_icd(plan.recipe.icd, folder, str(folder))
    for tree in plan.trees:
        _add(tree.folder(), folder)
    if plan.recipe.script is not None:
        _unshare(folder)
        with store.scratch() as scratch:
            (scratch / "script").write_bytes(plan.recipe.script)
            (scratch / "script").chmod(0o755)
            (scratch / "work").mkdir()
            call(
                layout.script_command(plan.recipe.script, str(scratch / "script")),
                "the build script failed",
                variables=_variables(plan, folder),
                cwd=scratch / "work",
                with_stderr=True,
            )


def _variables(plan: Plan, folder: Path) -> dict[str, str]:
    return layout.variables(plan.recipe.icd, str(folder), {p.name for p in plan.pins.conda})


def _add(tree: Path, folder: Path) -> None:
    """Link a tree's files into the folder, and point its launchers at the folder's Python."""

    def link(source: str, target: str) -> None:
        Path(target).unlink(missing_ok=True)
        if Path(source).parent == tree / "bin" and _LAUNCHER.match(Path(source).read_bytes()):
            start = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python\" \"$0\" \"$@\"\n' '''\n"
            Path(target).write_bytes(_LAUNCHER.sub(start, Path(source).read_bytes()))
            Path(target).chmod(0o755)
            return
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    ignore = shutil.ignore_patterns(store.WHOLE)
    shutil.copytree(tree, folder, ignore=ignore, copy_function=link, dirs_exist_ok=True)


def _unshare(folder: Path) -> None:
    """Replace hard links by copies, so that a script that edits a file spoils no other cell."""
    for path in list(folder.rglob("*")):
        if not path.is_symlink() and path.is_file() and path.stat().st_nlink > 1:
            shutil.copy2(path, folder / ".copy")
            path.unlink()  # first, because ext4 flushes a file that is renamed over another
            (folder / ".copy").rename(path)


def _is_installed(name: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", "--"]
    try:
        return "installed" in call([*query, name.partition("=")[0]], "not installed").split()
    except BuildError:
        return False
