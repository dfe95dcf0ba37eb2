"""One file with no matrix.yaml: the options that stand for its keys, and the matrix they make."""

import argparse
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from leakmatrix import console, secret
from leakmatrix.errors import BuildError, UsageError
from leakmatrix.matrix import icds, loader
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.imports import OPENCL_USERS, PACKAGES, imported
from leakmatrix.matrix.loader import Matrix
from leakmatrix.matrix.needs import allowed, declared
from leakmatrix.matrix.values import project_of
from leakmatrix.model.axes import Axes
from leakmatrix.results.store import NO_MATRIX
from leakmatrix.text import listed

# By the key of a library that each stands for: the option, its value and its help.
OPTIONS = {
    "versions": ("--versions", "V", "of --library: releases, latest, git+URL@REF or paths"),
    "icds": ("--icd", "ICD", "default: one for the CPU where OpenCL is used, else none"),
    "python": ("--python-version", "3.X", "default: one that the file and the library run on"),
    "with": ("--with", "SPEC", "a Python requirement, beside those of a PEP 723 header"),
    "conda-with": ("--conda-with", "SPEC", "a conda-forge package"),
    "env": ("--env", "NAME=VALUE", "a variable; a cell takes none from your shell"),
}
AXES = ("versions", "icds", "python")  # several values each, apart by spaces or commas


def add_script_arguments(parser: argparse.ArgumentParser, *, axes: bool = True) -> None:
    """Without `axes` an option has one value, and the command has a `--library` of its own."""
    add = parser.add_argument_group("for a file with no matrix").add_argument
    if axes:
        add("--library", metavar="NAME", help="its name on PyPI, or conda:NAME")
    for key, (option, value, text) in OPTIONS.items():
        if axes or key != "versions":
            count: Any = "+" if axes and key in AXES else 1
            add(option, dest=option, action="extend", nargs=count, metavar=value, help=text)
    add("--gpu", action="store_true", help="give it an NVIDIA card, whatever its ICD")


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The keys that the options set."""
    keys: dict[str, Any] = {
        k: v for k, (o, _, _) in OPTIONS.items() if (v := getattr(args, o, None))
    }
    keys |= {key: ",".join(keys[key]).split(",") for key in AXES if key in keys}
    if "env" in keys:
        if not all("=" in text for text in keys["env"]):
            raise UsageError("--env takes NAME=VALUE")
        keys["env"] = dict(text.split("=", 1) for text in keys["env"])
    return keys | ({"gpu": "true"} if getattr(args, "gpu", False) else {})


def matrix_of(file: Path, library: str | None, keys: dict[str, Any]) -> Matrix:
    """As if it lay in the current folder, where the paths in the options start."""
    if "versions" in keys and not library:
        raise UsageError("--versions needs --library, the package whose versions they are")
    name = (library or "").removeprefix("conda:")
    needs, modules = declared(file, keys.get("with", ()), name), imported(file)[0]
    named = {project_of(text) for text in (name, *needs.requirements, *keys.get("conda-with", ()))}
    guessed = sorted({PACKAGES[module] for module in modules & PACKAGES.keys()} - named)
    opencl = bool(OPENCL_USERS & (modules | named))
    known = icds.of_project(Path.cwd()).values()
    own = {
        "icds": next(icd.name for icd in known if bool(icd.library) == opencl and not icd.vendor),
        "python": list(allowed(str(needs.python))[:1]),
        "conda" if name != (library or "") else "package": name or "none",
        "scenarios": str(file),
        **keys,
        "with": [*needs.requirements, *guessed],
    }
    if not own["python"]:
        raise UsageError(f"{file} requires Python {needs.python}: pass --python-version")
    places = {key: option for key, (option, _, _) in OPTIONS.items() if key in keys}
    places |= dict.fromkeys(("package", "conda"), "--library")

    def node(value: Any, place: str) -> Node:
        if isinstance(value, dict):
            value = {k: (node(k, place), node(v, places.get(k, place))) for k, v in value.items()}
        elif isinstance(value, list):
            value = [node(each, place) for each in value]
        return Node(place, Path.cwd(), value)

    root = node({"libraries": {name or file.stem: own}}, str(file))
    return replace(loader.of(root, NO_MATRIX), locked=False)


def options_for(cell: Axes, library: str | None, keys: dict[str, Any]) -> list[str]:
    """Those that give this cell alone, with no secret."""
    one = {"versions": cell.version, "icds": cell.icd, "python": cell.python}
    keys = keys | {key: [one[key]] for key in AXES if key in keys}
    keys["env"] = [
        f"{n}=${{{n}}}" if secret.names_credential(n) else f"{n}={secret.in_variable(n, v)}"
        for n, v in keys.get("env", {}).items()
    ]
    pairs = [("--library", library)] if library else []
    pairs += [(OPTIONS[k][0], str(secret.in_url(v))) for k in OPTIONS for v in keys.get(k, ())]
    return [word for pair in pairs for word in pair] + ["--gpu"] * ("gpu" in keys)


def python_for(file: Path, requirements: list[str]) -> str:
    """Our own interpreter if it has all that the file asks for, or else one built for it."""
    needs = declared(file, requirements)
    lacking = [str(secret.in_url(text)) for text in needs.requirements if not _is_installed(text)]
    if not needs.python.contains(".".join(map(str, sys.version_info[:3]))):
        lacking.append(f"Python {needs.python}")
    if not lacking:
        return sys.executable
    from leakmatrix.environments.builders import FolderBuilder  # slow to import

    console.say(f"{file.name} gets an environment of its own, for {listed(lacking)}")
    # It is used as one of the user's would be, with the machine's ICDs and card.
    matrix = matrix_of(file, None, {"with": requirements, "icds": ["none"]})
    try:
        return FolderBuilder().build(matrix.cells[0]).python
    except BuildError as error:
        console.show_log("the build's log ends:", error.log)
        raise


def _is_installed(text: str) -> bool:
    try:
        wanted = Requirement(text)
        if wanted.marker and not wanted.marker.evaluate():
            return True
        has = wanted.specifier.contains(metadata.version(wanted.name), prereleases=True)
    except (ValueError, metadata.PackageNotFoundError):
        return False
    return has and not (wanted.url or wanted.extras)
