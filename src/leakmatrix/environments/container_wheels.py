"""Compiling a source in a container, where it sees its cell's base image and Debian packages."""

import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from leakmatrix.environments import commits, compiler, indexes, store, tarballs
from leakmatrix.environments.base import Base
from leakmatrix.environments.image import toolchain
from leakmatrix.environments.installer import Installer
from leakmatrix.environments.layers import LENT, Layers
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.recipe import Recipe

_SCRIPT = f"""
tar -xf {LENT}/source.tar -C /
export {compiler.REAL_PATH}="{PREFIX}/bin:$PATH" PATH="{LENT}/wrappers:{PREFIX}/bin:$PATH"
export CPATH="{PREFIX}/include${{CPATH:+:$CPATH}}"
export LIBRARY_PATH="{PREFIX}/lib${{LIBRARY_PATH:+:$LIBRARY_PATH}}"
{LENT}/uv build --wheel --system-certs --python={PREFIX}/bin/python --out-dir=/wheels "$@"
"""


@dataclass(frozen=True)
class ContainerWheelBuilder:
    layers: Layers
    base: Base
    apt: tuple[str, ...]

    @property
    def key(self) -> str:
        return store.digest(self.base.key, self.apt)

    def build(self, installer: Installer, top: Path, source: Path, to: Path) -> None:
        options = [f"--build-constraints={LENT}/build-with", *installer.date_options()]
        files: dict[str, bytes | Path] = {
            "uv": Path(find_uv_bin()),
            "build-with": "\n".join(installer.build_with).encode(),
            **{f"wrappers/{name}": text.encode() for name, text in compiler.WRAPPERS.items()},
        }
        with store.scratch() as scratch:
            commits.stop_borrowing(top)
            names = (str(path.relative_to(top)) for path in top.rglob("*"))
            tarballs.write_layer(scratch / "source.tar", top, names, "/source")
            with self.layers.ran(
                toolchain(self.layers, self.base, installer.packages, self.apt),
                [
                    "/bin/sh",
                    "-ec",
                    _SCRIPT,
                    "build",
                    *options,
                    f"/source/{source.relative_to(top)}",
                ],
                "cannot build the source in a container",
                variables=indexes.container_settings(installer.recipe.index) | compiler.VARIABLES,
                files=files | {"source.tar": scratch / "source.tar"},
            ) as container:
                archive = b"".join(self.layers.api.get_archive(container, "/wheels")[0])
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                if member.name.endswith(".whl") and (wheel := tar.extractfile(member)):
                    (to / Path(member.name).name).write_bytes(wheel.read())


def builder_for(recipe: Recipe, layers: Layers, base: Base) -> ContainerWheelBuilder | None:
    """None where the source needs nothing of its image, and is compiled on this machine."""
    needs_image = recipe.apt or recipe.base_image
    return ContainerWheelBuilder(layers, base, recipe.apt) if needs_image else None
