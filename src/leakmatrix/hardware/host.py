"""The machine, as its /dev, /sys and /proc describe it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = "LEAKMATRIX_HARDWARE_ROOT"  # for tests: a folder that stands in for /


def path(name: str) -> Path:
    return Path(os.environ.get(ROOT, "") + name)


def read(file: Path) -> str:
    """A small file's text, or nothing where there is no such file."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _control_groups(controller: str, pid: int | str = "self") -> Iterator[Path]:
    """The folders of a process's control group and of those around it, in v2 and in v1."""
    for line in ["0::/", f"0:{controller}:/", *read(path(f"/proc/{pid}/cgroup")).splitlines()]:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = path("/sys/fs/cgroup") / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """A limit that is not set reads `max` or -1, and so is left out."""
    return [int(word) for name in names for word in read(folder / name).split() if word.isdigit()]


def _free_memory() -> list[int]:
    found = re.findall(r"MemAvailable:\s*(\d+)", read(path("/proc/meminfo")))
    return [int(kib) << 10 for kib in found]


def available_memory() -> int:
    """Bytes, within the limit of every control group that this process is in."""
    limits = _free_memory()
    for group in _control_groups("memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits, default=0)


def memory_left(pid: int) -> tuple[int, str]:
    """The bytes that a process can still take, and whose limit it then meets."""
    left = [(free, "the machine's memory") for free in _free_memory()]
    for group in _control_groups("memory", pid):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # Cached files give way.
            kept = r"(?m)^(?:anon|shmem|total_rss|total_shmem) (\d+)"
            used = sum(map(int, re.findall(kept, read(group / "memory.stat"))))
            left.append((limit - used, "the container's memory limit"))
    return min(left, default=(1 << 62, "the machine's memory"))


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups("cpu"):
        share = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(share) == 2:
            cores = min(cores, max(1, share[0] // share[1]))
    return cores
