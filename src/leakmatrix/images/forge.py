"""Compiling a source in a container, where it can see the Debian packages of its cell."""

import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from leakmatrix.images import conda, store, tarballs
from leakmatrix.images.base import Base
from leakmatrix.images.git import git
from leakmatrix.images.image import toolchain
from leakmatrix.images.layers import LENT, Layers
from leakmatrix.images.layout import PREFIX
from leakmatrix.images.workbench import index_settings

_SCRIPT = f"""
tar -xf {LENT}/source.tar -C /
export PATH="{PREFIX}/bin:$PATH" CPATH={PREFIX}/include LIBRARY_PATH={PREFIX}/lib
{LENT}/uv build --wheel --system-certs --python={PREFIX}/bin/python --out-dir=/wheels "/source/$1"
"""


@dataclass(frozen=True)
class ContainerForge:
    layers: Layers
    base: Base
    apt: tuple[str, ...]

    @property
    def key(self) -> str:
        return store.digest(self.base.key, self.apt)

    def build(self, packages: conda.Packages, top: Path, source: Path, to: Path) -> None:
        with store.scratch() as scratch:
            for borrowed in top.glob("*/.git/objects/info/alternates"):
                git("-C", borrowed.parents[3], "repack", "-a", "-d")
                borrowed.unlink()
            names = (str(path.relative_to(top)) for path in top.rglob("*"))
            tarballs.write_layer(scratch / "source.tar", top, names, "/source")
            with self.layers.ran(
                toolchain(self.layers, self.base, packages, self.apt),
                ["/bin/sh", "-ec", _SCRIPT, "forge", str(source.relative_to(top))],
                "cannot build the source in a container",
                variables=index_settings(),
                files={"source.tar": scratch / "source.tar", "uv": Path(find_uv_bin())},
            ) as container:
                archive = b"".join(self.layers.api.get_archive(container, "/wheels")[0])
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                if member.name.endswith(".whl") and (wheel := tar.extractfile(member)):
                    (to / Path(member.name).name).write_bytes(wheel.read())
