"""Builds a source inside a cell's environment, into a folder of the cache.

The environment and the source stay as they are. A cell sees the folder at the same path while it
is built and while it is measured, so the paths that a build records hold.
"""

import json
import os
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from leakmatrix import text
from leakmatrix.environments import commits, compiler, layers, store, worktree
from leakmatrix.environments.tools import tool_folder
from leakmatrix.environments.wheels import PackageSource, unpacked
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Package
from leakmatrix.model.names import BUILT_LIBRARIES, OVERLAYS, library_name
from leakmatrix.model.protocol import Job
from leakmatrix.runners.archive import BUILT
from leakmatrix.runners.launch import Launch
from leakmatrix.runners.probing import Place, gather
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.runners.watchdog import Broken

OVERLAY, OBJECTS = "overlays", "objects"  # in the cache
SOURCE = "source"
SCRIPTS = "leakmatrix/probe/building"  # in the toolkit
GO_PROXY = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE")

# Lays a source out in a build's folder. Gives the folder to start in, and a shell command.
Prepare = Callable[[Path], tuple[Path, str]]


def built(place: Place, tree: Path, command: str) -> Path:
    """A copy of a working tree in which `command` has run. Raises BuildError.

    It lasts for one run, since a command may read anything.
    """
    files = worktree.snapshot(tree)

    def prepare(to: Path) -> tuple[Path, str]:
        copy = files.copy(to / SOURCE)
        itself = rf"{re.escape(str(tree))}(?![\w.-])"
        return copy, re.sub(itself, lambda _: f"{place.launcher.root}{copy}", command)

    key, for_this_run = (files.whole_digest, command), str(store.scratch_of_run())
    return _build(place, "the suite", for_this_run, key, prepare) / SOURCE / files.project


def using(place: Place, folder: Path) -> Place:
    """The place with a build, whose shared libraries go before the environment's own copies."""
    files = [file for file in folder.rglob("lib*.so*") if library_name(file.name)]
    copies = Counter(file.name for file in files)
    all_folders = {file.parent for file in files}
    # Between two libraries of one name, the build's own search paths decide.
    sure = all_folders - {file.parent for file in files if copies[file.name] > 1}
    place = _before(place, BUILT_LIBRARIES, *sorted(all_folders))
    place = _before(place, "LD_LIBRARY_PATH", *sorted(sure))
    return replace(place, folders=(*place.folders, folder))


def overlaid(place: Place, package: Package) -> Place:
    """The place with a Python package built from its source, in front of any other copy."""
    source, root = PackageSource.of(package), place.launcher.root
    system: dict[str, Any] = {}

    def prepare(to: Path) -> tuple[Path, str]:
        copy = source.copy(to)
        (to / SOURCE).mkdir(exist_ok=True)
        wheel = f"{root}{copy}" if copy.suffix == ".whl" else ""
        if not (wheel or copy.is_dir()):
            copy = unpacked(copy, to / SOURCE)
        start = copy.parent if wheel else copy
        system.update(_build_system(start))
        order = {"project": source.project, "overlay": f"{root}{to}", "wheel": wheel}
        order |= {"backend": system["build-backend"], "path": system["backend-path"]}
        script = f"{root}{toolkit()}/{SCRIPTS}/overlay.py"
        return start, shlex.join([place.environment.python, script, json.dumps(order)])

    key = (source.whole_state, source.project)
    build = partial(_build, place, source.project, OVERLAY, key, prepare)
    try:
        folder = build()
    except BuildError as error:  # pip builds in isolation, and leaves no back end behind
        if "No module named" not in error.log or not (tools := _missing(place, system)):
            raise
        folder = build(tools)
    place = _before(using(place, folder), "PYTHONPATH", folder / "hook", folder / "site")
    place = _before(_before(place, OVERLAYS, folder), "PATH", folder / "bin")
    installed = (source.origin(), *place.environment.installed)
    return replace(place, environment=replace(place.environment, installed=installed))


def _build_system(project: Path) -> dict[str, Any]:
    file = project / "pyproject.toml"
    try:
        settings = tomllib.loads(text.decode(file.read_bytes())) if file.exists() else {}
    except ValueError as error:
        raise BuildError(f"cannot read pyproject.toml: {error}") from error
    usual = {"build-backend": "setuptools.build_meta:__legacy__", "requires": ["setuptools"]}
    return {**usual, "backend-path": [], **settings.get("build-system", {})}


def _missing(place: Place, system: Mapping[str, Any]) -> list[Path]:
    """Folders with the build requirements that the environment lacks; none with no network."""
    seen = gather(place.records(Job())).identity
    number = seen.python.removesuffix("t")
    python = {"python_full_version": number, "python_version": number.rpartition(".")[0]}
    try:
        return [
            tool_folder(f"{each.name}{each.specifier}", seen.python)
            for each in map(Requirement, system["requires"])
            if canonicalize_name(each.name) not in seen.packages
            and (not each.marker or each.marker.evaluate(python))
        ]
    except (BuildError, InvalidRequirement):
        return []


def _before(place: Place, variable: str, *folders: Path) -> Place:
    path = [*(f"{place.launcher.root}{each}" for each in folders), place.variables.get(variable)]
    changed = {variable: ":".join(filter(None, path))} if folders else {}
    return replace(place, variables={**place.variables, **changed})


def _build(
    place: Place, what: str, kind: str, key: object, prepare: Prepare, tools: Sequence[Path] = ()
) -> Path:
    root, environment = place.launcher.root, place.environment
    objects = store.entry(OBJECTS, store.digest(environment.location))

    def fill(to: Path) -> None:
        place.status(f"building {what}")
        start, command = prepare(to)
        if root:
            commits.stop_borrowing(to)
        order = {"source": f"{root}{to / SOURCE}", "start": f"{root}{start}", "command": command}
        wrappers = {"wrappers": compiler.WRAPPERS, "real_path": compiler.REAL_PATH}
        caches = {
            "CCACHE_DIR": f"{root}{objects}/ccache",
            "CCACHE_BASEDIR": f"{root}{to}",  # so that two sides in two folders share objects
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_MAXSIZE": "1G",
            "GOCACHE": f"{root}{objects}/go",
        }
        launch = Launch(
            environment=environment,
            arguments=(f"{root}{toolkit()}/{SCRIPTS}/command.py", json.dumps(order | wrappers)),
            folders=(toolkit(), *tools, *held.folders),
            writable=(to, objects),
            variables={**compiler.KEEP_SYMBOLS, **_variables(held, to), **caches},
            network=environment.home is None,  # a user's image has all that it needs
            memory=place.job.memory,
            gpu=held.gpu,  # a build may ask the card for its architecture
        )
        try:
            with store.exclusively(objects.name), closing(held.launcher.execute(launch)) as pulses:
                objects.mkdir(exist_ok=True)
                list(pulses)
        except Broken as error:
            last = error.log.strip().rpartition("\n")[2] or str(error)
            raise BuildError(f"cannot build {what}: {last}", error.log) from error
        (to / BUILT).touch()

    # The variables may hold secrets.
    name = store.private_digest(key, environment.digest, place.variables, toolkit().name)
    place = _before(_before(place, "PYTHONPATH", *tools), "PATH", *(f / "bin" for f in tools))
    with place.holding_card() as held:
        return store.folder(kind, name, fill)


def _variables(place: Place, folder: Path) -> dict[str, str]:
    """A build sees what its user's own would: their variables, or their image's, and their home."""
    if not (root := place.launcher.root):
        own = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        path = f"{place.variables.get('PATH', os.defpath)}:{own.get('PATH', os.defpath)}"
        return {**own, **place.variables, "PATH": path}
    if home := place.environment.home:
        return {"HOME": home, **place.variables}
    (folder / "certificates").write_bytes(layers.certificates())
    go = {name: value for name, value in os.environ.items() if name in GO_PROXY}
    return {**layers.network_settings(f"{root}{folder}/certificates"), **go, **place.variables}
