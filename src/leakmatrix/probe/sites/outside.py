"""What processes hold, as seen from outside. Of a file or a socket it tells only the kind."""

from __future__ import annotations

import contextlib
import os
import re
import stat

from leakmatrix.model.sites import SiteKind
from leakmatrix.probe.meters.readers import Meters
from leakmatrix.probe.process import gauges
from leakmatrix.probe.process.tree import mapped_files
from leakmatrix.probe.sites.census import Census, Key

KINDS = {stat.S_IFSOCK: "socket", stat.S_IFIFO: "pipe", stat.S_IFDIR: "folder"}
SHARED_MEMORY = ("/dev/shm/", "/dev/zero ", "/memfd:", "/SYSV")


def key_of(call: str, site: str) -> Key:
    """Of an origin in the ledger."""
    call = f"cl{call}" if call[:1].isupper() else call or "other calls"
    kind: SiteKind = "cuda" if call.startswith("cu") else "opencl"
    return Key(kind, call, tuple(filter(None, site.split("\n"))))


def take_census(meters: Meters) -> Census:
    census = Census()
    for pid in meters.tree.pids():
        for call, site, objects, size in gauges.origins(pid):
            census.add(key_of(call, site), objects, size)
        for file in mapped_files(pid):
            what = "library" if "x" in file.rights else _kind_of(file.path, file.path)
            census.add(Key("mapping", what), 1, len(file.addresses))
        with contextlib.suppress(OSError):  # it has ended
            census.add(Key("thread", "in all"), len(os.listdir(f"/proc/{pid}/task")))
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    link = f"/proc/{pid}/fd/{descriptor}"
                    census.add(Key("fd", _kind_of(link, os.readlink(link))))
    return census


def _kind_of(path: str, name: str) -> str:
    """Only the names that the kernel gives are shown: `anon_inode:[eventfd]`, `/dev/nvidiaN`."""
    mode = 0
    with contextlib.suppress(OSError):  # it is deleted
        mode = stat.S_IFMT(os.stat(path).st_mode)
    if name.startswith("anon_inode:") or (mode == stat.S_IFCHR and name.startswith("/dev/")):
        return re.sub(r"\d+", "N", name)
    if name.startswith(SHARED_MEMORY):
        return "shared memory"
    return KINDS.get(mode, "deleted file" if name.endswith(" (deleted)") else "file")
