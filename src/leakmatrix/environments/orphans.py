"""Containers that a killed run left behind. Each container's label names the run that owns it."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError

OWNER = "leakmatrix.owner"
NEVER_STARTED = 3600  # seconds after which no live run can still mean to start a container


def owner_labels() -> dict[str, str]:
    """The labels for a container of this process."""
    return {OWNER: str(_owner(os.getpid()))}


def _owner(pid: int) -> str | None:
    """A name for a living process of ours that no other process, anywhere, will ever bear."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else f"{_machine()}/{pid}/{int(fields[18])}"


def _machine() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}.{os.getuid()}"


def is_orphan(container: dict[str, Any]) -> bool:
    label = container["Labels"][OWNER]
    if not label:  # someone's own container, which has inherited the key from an image of ours
        return False
    machine, _, rest = label.partition("/")
    if machine == _machine():
        return bool(_owner(int(rest.partition("/")[0])) != label)
    # We cannot see another client's processes, but its probe ends by itself in time.
    if container["State"] == "created":
        return bool(time.time() - container["Created"] > NEVER_STARTED)
    return container["State"] in ("exited", "dead")


def orphans(client: docker.DockerClient) -> list[dict[str, Any]]:
    return list(filter(is_orphan, client.api.containers(all=True, filters={"label": OWNER})))


def sweep(client: docker.DockerClient) -> None:
    _remove(client, orphans(client))


def remove_own(client: docker.DockerClient) -> None:
    """Remove this process's containers, such as that of a build which a stop has cut short."""
    label = f"{OWNER}={_owner(os.getpid())}"
    _remove(client, client.api.containers(all=True, filters={"label": label}))


def _remove(client: docker.DockerClient, containers: list[dict[str, Any]]) -> None:
    for container in containers:
        with suppress(APIError):  # another run sweeps too
            client.api.remove_container(container["Id"], force=True, v=True)
