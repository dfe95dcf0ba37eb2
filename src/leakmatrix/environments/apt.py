"""Debian packages in an image."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

from leakmatrix import text
from leakmatrix.environments import debian
from leakmatrix.environments.layers import LENT, Layers

_SCRIPT = f"""
export DEBIAN_FRONTEND=noninteractive
get="apt-get -qy -o Acquire::Retries=3 -o APT::Sandbox::User=root -o Dir::Log={LENT}/work"
if [ -f {LENT}/certificates ]; then get="$get -o Acquire::https::CaInfo={LENT}/certificates"; fi
if [ -n "$TO_MIRROR" ]; then
    cp -rL /etc/apt {LENT}/apt
    find {LENT}/apt -type f -path '*/sources.list*' -exec sed -Ei "$TO_MIRROR" {{}} +
    get="$get -o Dir::Etc::SourceList={LENT}/apt/sources.list"
    get="$get -o Dir::Etc::SourceParts={LENT}/apt/sources.list.d"
fi
$get update --error-on=any
$get install --no-install-recommends "$@"
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
"""


def install(layers: Layers, parent: str, tag: str, packages: Sequence[str]) -> None:
    with _run(layers, parent, [], packages) as container:
        layers.commit(container, tag)


def resolve(layers: Layers, base: str, packages: Sequence[str]) -> tuple[str, ...]:
    """`name=version` for all that installing `packages` would add."""
    if not packages:
        return ()
    with _run(layers, base, ["--simulate"], packages) as container:
        log = layers.api.logs(container).decode(errors="replace")
    found = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", log, re.MULTILINE)  # apt-get(8), -s
    return tuple(sorted(f"{name}={version}" for name, version in found))


def _run(
    layers: Layers, image: str, options: list[str], packages: Sequence[str]
) -> AbstractContextManager[str]:
    command = ["/bin/sh", "-ec", _SCRIPT, "apt", *options, "--", *packages]
    failure = f"cannot install Debian's {text.listed(list(packages))}"
    return layers.ran(image, command, failure, variables={"TO_MIRROR": _to_mirror()})


def _to_mirror() -> str:
    """A sed script that points an image's own sources at the mirrors, and keeps their suites."""
    mirrors = {"debian": debian.mirror(), "debian-security": debian.security_mirror()}
    if list(mirrors.values()) == [debian.ARCHIVE, f"{debian.ARCHIVE}-security"]:
        return ""
    return "\n".join(
        rf"s#https?://(deb|security)\.debian\.org/{archive}/?( |$)#{escaped}\2#"
        for archive, url in mirrors.items()
        for escaped in [re.sub(r"[\\&#]", r"\\\g<0>", url)]
    )
