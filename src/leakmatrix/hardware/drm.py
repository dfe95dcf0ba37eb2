"""Cards that the kernel itself accounts for, in /proc/PID/fdinfo (its drm-usage-stats.rst)."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from leakmatrix.hardware import host
from leakmatrix.hardware.vendor import Fault, Gpu, Survey, Vendor

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
AMOUNT = r"(?m)^drm-{}-(?!cycles-)[^:\s]+:\s*(\d+) ?(KiB|MiB|)$"


def nodes_of(pci: str | None) -> list[Path]:
    """The card's nodes under /dev/dri that are there: a container has only those it was given."""
    entries = host.path("/sys/bus/pci/devices").glob(f"{pci}/drm/*")
    return sorted(node for e in entries if (node := host.path("/dev/dri") / e.name).exists())


def descriptors(pid: int) -> Iterator[tuple[str, str]]:
    """A process's open descriptors, each with what it names."""
    folder = host.path(f"/proc/{pid}/fd")
    with contextlib.suppress(OSError):  # the process has ended
        for name in os.listdir(folder):
            with contextlib.suppress(OSError):
                yield name, os.readlink(folder / name)


def info(pid: int, descriptor: str) -> str:
    return host.read(host.path(f"/proc/{pid}/fdinfo/{descriptor}"))


def _value(text: str, key: str) -> str | None:
    found = re.search(rf"(?m)^drm-{key}:\s*(\S+)", text)
    return found[1] if found else None


def held(text: str) -> int:
    """The bytes that a descriptor's `info` shows, over all regions."""
    # Older amdgpu has only `drm-memory-REGION`. Newer ones repeat the resident part there.
    amounts = re.findall(AMOUNT.format("total"), text) or re.findall(AMOUNT.format("memory"), text)
    return sum(int(amount) * UNITS[unit] for amount, unit in amounts)


class DrmVendor(Vendor):
    """All that a vendor needs whose kernel driver follows DRM's rules."""

    drivers: tuple[str, ...]  # kernel modules
    shared_nodes: tuple[str, ...] = ()  # that serve all of its cards

    def survey(self) -> Survey:
        cards, faults = [], []
        for entry in sorted(host.path("/sys/class/drm").glob("renderD*")):
            device, node = (entry / "device").resolve(), host.path("/dev/dri") / entry.name
            module = (device / "driver").resolve().name
            if module not in self.drivers or not node.exists():
                continue
            if not os.access(node, os.R_OK | os.W_OK):
                found = f"this user may not open the {self.label} card at /dev/dri/{entry.name}"
                faults.append(Fault(found, "join the group that owns it, usually `render`"))
                continue
            model = host.read(device / "product_name") or host.read(device / "device")
            version = host.read(host.path(f"/sys/module/{module}/version")) or os.uname().release
            name = f"{self.label} {model}".strip()
            cards.append(Gpu(device.name, name, version, vendor=self.name, pci=device.name))
        return Survey(tuple(cards), faults=tuple(faults))

    def used(self, gpu: Gpu, pids: Collection[int]) -> int:
        clients = {}  # several descriptors, also in several processes, may be one client
        for pid in pids:
            for name, target in descriptors(pid):
                if "/dev/dri/" in target:
                    text = info(pid, name)
                    if _value(text, "pdev") == gpu.pci:
                        clients[_value(text, "client-id") or (pid, name)] = held(text)
        return sum(clients.values())

    def nodes(self, gpu: Gpu) -> list[Path]:
        shared = (host.path(node) for node in self.shared_nodes)
        return [*nodes_of(gpu.pci), *(node for node in shared if node.exists())]
