"""Who the cell is, as seen from inside, against who the job says it must be."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from leakmatrix.hardware import host
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Identity, Verdict
from leakmatrix.probe.meters.built import other_modules
from leakmatrix.probe.meters.device import Card
from leakmatrix.probe.meters.opencl import Platforms


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def installed_packages() -> dict[str, str]:
    """Read from folder names, which takes a hundredth of importlib.metadata's time."""
    packages = {}
    for entry in _listing(os.path.join(sys.prefix, "conda-meta")):
        if found := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.json", entry):
            packages[_canonical(found[1])] = found[2]
    for folder in reversed(sys.path):  # what an import finds first wins
        for entry in _listing(folder):
            if found := re.fullmatch(r"([^-]+)-([^-]+).*\.(dist|egg)-info", entry):
                packages[_canonical(found[1])] = found[2]
    return dict(sorted(packages.items()))


def _debian_version(name: str) -> str | None:
    status = host.read(Path("/var/lib/dpkg/status"))
    entry = rf"(?m)^Package: {re.escape(name)}\n(?:.+\n)*?Version: (?:\d+:)?(\d+(?:\.\d+)*)"
    return found[1] if (found := re.search(entry, status)) else None


def _starts_with(seen: str, asked: str) -> bool:
    return f"{seen}.".startswith(f"{asked}.")


def _release(version: str) -> str:
    """A version without what does not tell releases apart: `v2.9.0+cpu` is `2.9`."""
    parts = re.findall(r"\d+|[a-z]+", version.lower().lstrip("v").partition("+")[0])
    dotted = ".".join(str(int(part)) if part.isdigit() else part for part in parts)
    return re.sub(r"(\.0)+(?=$|\.[a-z])", "", dotted)


def _icd_mismatches(job: Job, platforms: Platforms) -> Iterator[str]:
    name, _, pin = (job.icd or "").partition("@")
    if len(platforms) != 1:
        seen = "; ".join(platform for platform, _ in platforms) or "none"
        yield f"the cell must have one OpenCL platform, {job.icd}, but has: {seen}"
        return
    ((platform, devices),) = platforms
    patterns = job.icd_patterns
    if not re.search(patterns.get("platform", ""), platform):
        yield f"the OpenCL platform is {platform}, not {name}"
    elif not (devices and all(re.search(patterns.get("device", ""), each) for each in devices)):
        yield f"the OpenCL devices ({', '.join(devices) or 'none'}) are not those of {name}"
    elif pin and "version" in patterns:
        found = re.search(patterns["version"], platform)
        if not (found and _starts_with(f"{found[found.lastindex or 0]}.0", pin)):
            yield f"the OpenCL platform is {platform}, not {name} {pin}"
    elif pin and (package := patterns.get("package")):  # the platform does not show its version
        version = installed_packages().get(_canonical(package)) or _debian_version(package)
        if not _starts_with(f"{version}.0", pin):
            yield f"{package} is {version or 'absent'}, not {pin}"


def _driver_mismatches(job: Job, seen: Identity) -> Iterator[str]:
    if job.driver and not _starts_with(seen.driver or "", job.driver):
        yield f"the driver is {seen.driver or 'absent'}, not {job.driver}"
    elif job.user_driver:
        if not _starts_with(seen.user_driver or "", job.user_driver):
            mapped = seen.user_driver or "absent"
            yield f"the user-mode driver is {mapped}, not the packaged {job.user_driver}"
    elif job.uses_gpu and seen.user_driver not in (None, seen.driver):
        yield (
            f"the user-mode driver is {seen.user_driver}, not the host's {seen.driver}: "
            "the environment has a packaged one that the matrix does not name"
        )


def _is_python(seen: str, asked: str) -> bool:
    same_build = seen.endswith("t") == asked.endswith("t")
    return same_build and bool(re.match(rf"{re.escape(asked.rstrip('t'))}(?!\d)", seen))


def mismatches(job: Job, seen: Identity, platforms: Platforms) -> Iterator[str]:
    if job.icd:
        yield from _icd_mismatches(job, platforms)
    if job.python and not _is_python(seen.python, job.python):
        yield f"Python is {seen.python}, not {job.python}"
    yield from _driver_mismatches(job, seen)
    yield from other_modules()
    if job.gpu and job.gpu.lower() not in (seen.gpu or "").lower():
        yield f"the GPU is {seen.gpu or 'absent'}, not {job.gpu}"
    for name, asked in job.packages.items():
        version = seen.packages.get(_canonical(name))
        if version is None:
            yield f"{name} is not installed"
        elif asked and _release(version) != _release(asked):
            yield f"{name} is {version}, not {asked}"


def identify(job: Job, card: Card | None, platforms: Platforms) -> Identity:
    seen = Identity(
        python=sys.version.split()[0] + "t" * ("t" in sys.abiflags),
        machine=os.uname().machine,
        packages=installed_packages(),
        platform="; ".join(platform for platform, _ in platforms) or None,
        device="; ".join(device for _, devices in platforms for device in devices) or None,
        driver=card.driver if card else None,
        gpu=card.name if card else None,
        user_driver=card.user_driver if card else None,
    )
    if _refusal(job, seen, card):  # then a missing OpenCL device, say, is only its consequence
        return seen
    return replace(seen, mismatches=tuple(mismatches(job, seen, platforms)))


def device_names(seen: Identity, platforms: Platforms) -> tuple[str, ...]:
    """Theirs and their platforms', which tests' ids are spelled without."""
    names = (each for name, devices in platforms for each in (name.partition(", ")[0], *devices))
    return tuple(filter(None, [*names, seen.gpu]))


def _refusal(job: Job, seen: Identity, card: Card | None) -> str | None:
    if not (card and card.refusal and job.user_driver) or any(_driver_mismatches(job, seen)):
        return None
    return f"{seen.gpu} on driver {seen.driver} cannot take {seen.user_driver} ({card.refusal})"


def objection(job: Job, seen: Identity, card: Card | None) -> tuple[Verdict, str] | None:
    """The verdict on every scenario and its reason, where none may be measured in this cell."""
    if refusal := _refusal(job, seen, card):
        return "not-run", refusal
    return ("error", "; ".join(seen.mismatches)) if seen.mismatches else None
