"""What a cell's open spellings became: `latest`, a git ref, a path, an ICD with no version."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from leakmatrix.environments.environment import Installed
from leakmatrix.matrix.cells import Cell, Package, Release
from leakmatrix.model.axes import BETWEEN_REQUIREMENTS
from leakmatrix.model.records import Identity
from leakmatrix.text import short_commit


def resolved(cell: Cell, installed: Sequence[Installed], seen: Identity) -> dict[str, str]:
    """By axis. The builder knows a source's commit; the probe has seen the versions."""
    known = {canonicalize_name(name): version for name, version in seen.packages.items()}
    known |= {canonicalize_name(each.name): words for each in installed if (words := _words(each))}

    def became(package: Package) -> str | None:
        exact = isinstance(package.source, Release) and package.source.version
        return None if exact else known.get(canonicalize_name(package.name))

    against = (cell.axes.dependency or "").split(BETWEEN_REQUIREMENTS)
    names = {canonicalize_name(requirement.partition("==")[0]) for requirement in against}
    pattern = None if cell.icd.pin else dict(cell.icd.patterns).get("version")
    icd = re.search(pattern, seen.platform or "") if pattern else None
    found = {
        "version": became(cell.packages[0]) if cell.axes.version and cell.packages else None,
        "dependency": BETWEEN_REQUIREMENTS.join(
            f"{package.name} {words}"
            for package in cell.packages
            if canonicalize_name(package.name) in names and (words := became(package))
        ),
        "icd": icd[icd.lastindex or 0] if icd else None,
    }
    return {axis: words for axis, words in found.items() if words}


def _words(package: Installed) -> str | None:
    if not package.commit:
        return package.version
    commit = short_commit(package.commit) + "-dirty" * package.edited
    return f"{package.branch} {commit}" if package.branch else commit
