"""Which of a cell's packages may not be republished, going by what they say of themselves."""

import re
from collections.abc import Iterator
from importlib.metadata import distributions

from leakmatrix.environments import conda
from leakmatrix.environments.plan import BuildPlan

# SPDX has a name for every free licence, and calls any other LicenseRef.
_RESTRICTED = re.compile(r"proprietary|\beula\b|LicenseRef-(?!Public-Domain)", re.IGNORECASE)


def restricted(plan: BuildPlan) -> dict[str, str]:
    """Each such package's licence, by its name."""
    stated = [*conda.licences(plan.pins.conda).items(), *_of_python_packages(plan)]
    return {name: licence for name, licence in stated if _RESTRICTED.search(licence)}


def _of_python_packages(plan: BuildPlan) -> Iterator[tuple[str, str]]:
    folders = (each.folder().glob("lib/python*/site-packages") for each in plan.file_sets)
    for package in distributions(path=[str(folder) for found in folders for folder in found]):
        for field in ("Classifier", "License", "License-Expression"):
            for value in package.metadata.get_all(field) or ():
                yield package.name, value.partition("\n")[0]  # some hold the licence's whole text
