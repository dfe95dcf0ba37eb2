"""What a cell really was, as seen from inside. It keys the cell's results."""

import re
from collections.abc import Mapping

from leakmatrix.model.axes import AXES, BETWEEN_REQUIREMENTS, Axes
from leakmatrix.model.records import Identity

LATEST = "latest"
CARD, KERNEL_MODULE, USER_DRIVER = "card", "kernel module", "user-mode driver"
PYTHON, ARCHITECTURE, PLATFORM = "Python", "architecture", "platform"
ORDINARY = (PYTHON, ARCHITECTURE)  # every cell has them, so they head only columns that differ
# The fields of Identity that tell one machine's result from another's. The device's name is not
# among them: hosted runners come with whichever processor is free.
LABELS = {
    "gpu": CARD,
    "driver": KERNEL_MODULE,
    "user_driver": USER_DRIVER,
    "python": PYTHON,
    "machine": ARCHITECTURE,
    "platform": PLATFORM,
}


def facts(cell: Axes, inside: Identity, resolved: Mapping[str, str], matrix: str) -> dict[str, str]:
    """By their labels. A branch's commit is left out, so that a fix replaces the leak it fixed."""
    found = {label: getattr(inside, name) for name, label in LABELS.items()}
    # Another file may build a cell of the same id otherwise.
    found["matrix"] = matrix
    for axis, value in cell.values().items():
        form, label = AXES[axis].form, AXES[axis].label
        if form == "release" and value == LATEST:
            found[label] = resolved.get(axis)
        elif form == "pinned":
            found[f"{label} version"] = resolved.get(axis)
        elif form == "requirements":
            for name, version in requirements(value).items():
                found[name] = installed(inside.packages, name) if version == LATEST else None
    return {label: value for label, value in found.items() if value}


def roughly(facts: Mapping[str, str]) -> dict[str, str]:
    """Without what a machine's updates change: patch releases, and the platform's build string."""
    rough = {label: value for label, value in facts.items() if label != PLATFORM}
    for label in rough.keys() & {KERNEL_MODULE, USER_DRIVER}:
        rough[label] = rough[label].partition(".")[0]
    if PYTHON in rough:
        rough[PYTHON] = re.sub(r"^(\d+\.\d+)[\d.]*", r"\1", rough[PYTHON])
    return rough


def installed(packages: Mapping[str, str], package: str) -> str | None:
    return packages.get(package) or packages.get(package.lower().replace("_", "-"))


def requirements(value: str | None) -> dict[str, str]:
    """Each package's version in a value of the form `torch==2.9.1, numpy==2.0`."""
    each = value.split(BETWEEN_REQUIREMENTS) if value else []
    return {name: version for name, _, version in (text.partition("==") for text in each)}
