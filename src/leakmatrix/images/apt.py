"""Debian packages in an image."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

from leakmatrix.images import debian
from leakmatrix.images.layers import LENT, Layers

_SCRIPT = f"""
export DEBIAN_FRONTEND=noninteractive
get="apt-get -qy -o Acquire::Retries=3 -o APT::Sandbox::User=root -o Dir::Log={LENT}/work"
if [ -f {LENT}/certificates ]; then get="$get -o Acquire::https::CaInfo={LENT}/certificates"; fi
if [ -n "$MIRROR" ]; then
    . /etc/os-release
    echo "deb $MIRROR $VERSION_CODENAME main" > {LENT}/sources.list
    get="$get -o Dir::Etc::SourceList={LENT}/sources.list -o Dir::Etc::SourceParts=-"
fi
$get update --error-on=any
$get install --no-install-recommends "$@"
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
"""


def install(layers: Layers, parent: str, tag: str, packages: Sequence[str]) -> None:
    with _apt_get(layers, parent, [], packages) as container:
        layers.commit(container, tag)


def resolve(layers: Layers, base: str, packages: Sequence[str]) -> tuple[str, ...]:
    """`name=version` for all that installing `packages` would add."""
    with _apt_get(layers, base, ["--simulate"], packages) as container:
        log = layers.api.logs(container).decode(errors="replace")
    found = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", log, re.MULTILINE)
    return tuple(sorted(f"{name}={version}" for name, version in found))


def _apt_get(
    layers: Layers, image: str, options: list[str], packages: Sequence[str]
) -> AbstractContextManager[str]:
    command = ["/bin/sh", "-ec", _SCRIPT, "apt", *options, "--", *packages]
    mirror = "" if debian.mirror() == debian.ARCHIVE else debian.mirror()
    failure = f"cannot install Debian's {', '.join(packages)}"
    return layers.ran(image, command, failure, variables={"MIRROR": mirror})
