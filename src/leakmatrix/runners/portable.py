"""Takes secrets and the host's paths out of results, which are published and committed."""

import os
import re
import tempfile
from pathlib import Path

from leakmatrix import secret
from leakmatrix.cache import cache_dir
from leakmatrix.matrix.cells import Cell, LocalPath
from leakmatrix.runners.files import folder_of


class Portable:
    """Rewrites text so that a cell's files are named relative to `base`."""

    def __init__(self, cell: Cell, base: Path, root: str, environment: str = "") -> None:
        self._base = base
        folders = [folder_of(path) for path in (*cell.scenarios, *cell.tests)]
        folders += [p.source.path for p in cell.packages if isinstance(p.source, LocalPath)]
        folders += [suite.folder for suite in cell.suites]
        names = {
            tempfile.gettempdir(): "<tmp>",
            os.path.expanduser("~"): "~",
            str(cache_dir("")): "<cache>",
            environment: "<environment>",
            **{str(path): self.file(folder) for folder in folders for path in _forms(folder)},
            **{str(path): "." for path in _forms(base)},
        }
        self._names = {path: name for path, name in names.items() if re.match("/.", path)}
        paths = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])(?:{re.escape(root)})?({paths})(/|(?![\w.-]))")

    def file(self, path: Path) -> str:
        return os.path.relpath(path, self._base)

    def text(self, text: str) -> str:
        text = secret.mask(text)
        return self._pattern.sub(lambda m: (self._names[m[1]] + m[2]).removeprefix("./"), text)


def _forms(folder: Path) -> tuple[Path, Path]:
    return folder, folder.resolve()
