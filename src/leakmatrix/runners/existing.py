"""Environments that are already there, for hosts on which nothing can be built."""

import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import docker
from docker.errors import ImageNotFound
from docker.types import LogConfig

from leakmatrix import secret
from leakmatrix.environments import engine, orphans, store
from leakmatrix.environments.environment import Environment
from leakmatrix.environments.layers import variables_of
from leakmatrix.errors import Unavailable, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import Icd
from leakmatrix.runners import fingerprint
from leakmatrix.runners.files import digest
from leakmatrix.runners.probing import find_python
from leakmatrix.stored import write_whole

# What may be needed to find the parts of an environment that someone else put together.
KEPT = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_HOME")
# What tools keep in a user's home, which a cell does not get.
IN_HOME = {"PYTHONUSERBASE": ".local", "GOPATH": "go"}
PREFIX = "$PREFIX"
VENDORS = "etc/OpenCL/vendors"
IN_WHEELS = "lib/python*/site-packages/*/.libs/*.icd"  # which the wheel's own loader always reads


class ExistingPython:
    """Serves every cell with one interpreter. The probe finds out whether it fits the cell.

    Given the working `trees` that the cells install, it is only the ground for their overlays.
    """

    def __init__(self, python: str, trees: Collection[Path] | None = None) -> None:
        self._python, self._trees = Path(find_python(python)), trees

    @cached_property
    def state(self) -> str:
        """Without overlays it is what is measured, and then we cannot know that it is unchanged."""
        if self._trees is None:
            return uuid.uuid4().hex
        return fingerprint.of(self._python, self._trees)

    def build(self, cell: Cell) -> Environment:
        prefix, home = self._python.parent.parent, os.path.expanduser("~")
        variables = {  # scenarios run in a scratch folder
            name: ":".join(map(os.path.abspath, filter(None, value.split(":"))))
            for name, value in _kept(os.environ, cell.icd).items()
        }
        variables["PATH"] = f"{self._python.parent}:{variables.get('PATH', os.defpath)}"
        variables["PYTHONDONTWRITEBYTECODE"] = "1"  # it is not ours to write to
        vendors = _vendors(_installed(cell.icd, prefix))
        return Environment(
            location=str(prefix),
            python=str(self._python),
            variables=_in_home(home, os.environ) | variables | _one_icd(cell.icd, str(vendors)),
            digest=self.state,
            home=home,
            overlays=self._trees is not None,
            origin="an environment that was already there, not built by leakmatrix",
        )


class ExistingImage:
    """Serves every cell with one image. `root` is where containers see the host's folders."""

    def __init__(
        self, client: docker.DockerClient, tag: str, python: str, root: str, overlays: bool = False
    ) -> None:
        try:
            self._image = client.images.get(tag).attrs
        except ImageNotFound as error:
            raise UsageError(f"--image {tag}: the engine has no such image") from error
        self._python, self._root, self._overlays = python, root, overlays
        secret.learn(variables_of(self._image))
        self.state = digest([self._image["Id"], python])
        with engine.failing_as(f"--image {tag} cannot run /bin/sh"):
            self._home = client.containers.run(  # as the engine sets it for the image's user
                self._image["Id"],
                entrypoint=["/bin/sh", "-c", 'printf %s "${HOME%/}"'],
                labels=orphans.owner_labels(),
                log_config=LogConfig(type="json-file"),
                network_mode="none",
                remove=True,
            ).decode()

    def build(self, cell: Cell) -> Environment:
        own = variables_of(self._image)
        # With no prefix to go by, the image's linker must find the library by its name.
        library = cell.icd.library or ""
        folder = _vendors(Path(library).name if PREFIX in library else library)
        vendors = f"{self._root}{folder}"
        if "/" in library:  # the image knows best where it has put it
            vendors = own.get("OCL_ICD_VENDORS", vendors)
        path = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        home, user = self._home or "/tmp", self._image["Config"].get("User") or "root"
        return Environment(
            location=self._image["Id"],
            python=self._python,
            variables=_in_home(home, own)
            | path
            | _kept(own, cell.icd)
            | _one_icd(cell.icd, vendors),
            digest=self.state,
            origin="a ready-made image, not built by leakmatrix",
            folders=(folder,),
            home=home,
            is_root=user.partition(":")[0] in ("root", "0"),
            overlays=self._overlays,
        )


Existing = ExistingPython | ExistingImage


def _in_home(home: str, variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variables.get(name, f"{home}/{folder}") for name, folder in IN_HOME.items()}


def _kept(variables: Mapping[str, str], icd: Icd) -> dict[str, str]:
    """Where the ICD's own parts lie is for whoever installed it to say."""
    names = (*KEPT, *(name for name, value in icd.env if PREFIX in value))
    return {name: variables[name] for name in names if name in variables}


def _installed(icd: Icd, prefix: Path) -> str:
    """The library to name to the loader, or "" if it needs no telling."""
    expected = icd.library_in(str(prefix)) or ""
    if "/" not in expected:  # the linker finds it by its name
        return expected
    stem = Path(expected).name.partition(".")[0]

    def find(libraries: Iterable[str]) -> str | None:
        return next((each for each in libraries if Path(each).name.startswith(stem)), None)

    if find(map(_library_of, prefix.glob(IN_WHEELS))):
        return ""
    if found := find(_listed_libraries(prefix)) or (os.path.exists(expected) and expected):
        return found
    raise Unavailable(
        f"{icd.product} is not installed: name the folder of its .icd file in OCL_ICD_VENDORS"
    )


def _listed_libraries(prefix: Path) -> Iterator[str]:
    """The ICDs' libraries: those that the user names, the environment's, then the system's."""
    yield from os.environ.get("OCL_ICD_FILENAMES", "").split(":")
    places = (os.environ.get("OCL_ICD_VENDORS"), f"{prefix}/{VENDORS}", f"/{VENDORS}")
    for place in (Path(place) for place in places if place):
        files = [place] if place.suffix == ".icd" else sorted(place.glob("*.icd"))
        yield from map(_library_of, filter(Path.is_file, files))


def _library_of(icd_file: Path) -> str:
    return icd_file.read_text(errors="replace").strip()


def _vendors(library: str) -> Path:
    """A folder that shows the loader this library alone."""
    folder = store.entry("vendors", digest([library]))
    file = folder / ("cell.icd" if library else "no-icd")
    if not file.exists():
        write_whole(file, f"{library}\n".encode())
    return folder


def _one_icd(icd: Icd, vendors: str) -> dict[str, str]:
    variables = {name: value for name, value in icd.env if PREFIX not in value}
    # CUDA's own loader finds nothing in a folder whose name does not end in a slash.
    slash = "" if vendors.endswith((".icd", "/")) else "/"
    return variables | {"OCL_ICD_VENDORS": vendors + slash}
