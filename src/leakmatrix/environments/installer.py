"""uv, set up for one cell: with its Python on this machine, its indexes and its date."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from leakmatrix.environments import compiler, conda, indexes, store
from leakmatrix.environments.processes import CommandFailed, call
from leakmatrix.environments.recipe import Recipe, project_of

_NOT_DONE = 2  # uv's status when it could not do its work; 1 is an answer, such as "no solution"


@dataclass(frozen=True)
class Installer:
    recipe: Recipe
    all_packages: conda.Packages

    @property
    def packages(self) -> conda.Packages:
        """Those that the library needs, so that cells of different ICDs share the work on it."""
        return conda.closure(self.all_packages, self.recipe.library_specs)

    @property
    def key(self) -> str:
        return store.digest(self.packages, self._choices)

    @property
    def wheel_key(self) -> str:
        """Leaves out Python's own libraries, of which each ICD may bring other builds."""
        of_python = conda.closure(self.packages, ["python"])
        (python,) = (package for package in of_python if package.name == "python")
        added = [p for p in conda.closure(self.packages, self.recipe.conda) if p not in of_python]
        return store.digest(python.abi, added, bool(self.recipe.icd.library), self._choices)

    @property
    def _choices(self) -> object:
        recipe = self.recipe
        settings = (recipe.exclude_newer, recipe.build_with, indexes.key(recipe.index))
        return bool(recipe.apt), settings, compiler.WRAPPERS

    def prefix(self) -> Path:
        return conda.tools(self.packages)

    def date_options(self) -> list[str]:
        """What was asked for by its exact version, or to build with, is taken whatever its date."""
        if not self.recipe.exclude_newer:
            return []
        exempt = [*self.recipe.build_with, *(text for text in self.recipe.pip if "==" in text)]
        return [
            f"--exclude-newer={self.recipe.exclude_newer}",
            *(f"--exclude-newer-package={name}=false" for name in set(map(project_of, exempt))),
        ]

    def uv(
        self, command: str, arguments: Sequence[str], failure: str, *, compilers: bool = False
    ) -> str:
        """Run one of uv's commands, such as `pip install`, and give its standard output."""
        variables = {**indexes.uv_settings(self.recipe.index), "UV_NO_INSTALLER_METADATA": "1"}
        variables["PATH"] = f"{self.prefix()}/bin:{os.environ.get('PATH', os.defpath)}"
        if compilers:
            variables |= self._compiling(variables["PATH"])
        with store.scratch() as scratch:
            options = [f"--python={self.prefix()}/bin/python", *self.date_options()]
            if self.recipe.build_with:
                (scratch / "build-with").write_text("\n".join(self.recipe.build_with))
                options.append(f"--build-constraints={scratch / 'build-with'}")
            try:
                line = [*uv_command(), *command.split(), *options, *arguments]
                return call(line, failure, variables=variables)
            except CommandFailed as error:
                if error.status == _NOT_DONE:
                    raise store.Unreachable(str(error), error.log) from error
                raise

    def _compiling(self, path: str) -> Mapping[str, str]:
        prefix = self.prefix()
        # Only the system's compiler sees the headers of Debian's packages.
        if not (prefix / "bin" / "gcc").exists() and not (self.recipe.apt and shutil.which("gcc")):
            own, _, rest = path.partition(":")
            path = f"{own}:{conda.tools(conda.solve(compiler.COMPILERS))}/bin:{rest}"
        found = {"CPATH": f"{prefix}/include", "LIBRARY_PATH": f"{prefix}/lib"}
        found |= {"CMAKE_PREFIX_PATH": str(prefix), **compiler.VARIABLES}
        return found | {"PATH": f"{compiler.wrappers()}:{path}", compiler.REAL_PATH: path}


def uv_command() -> list[str]:
    command = [find_uv_bin(), "--system-certs", "--no-python-downloads", "--color=never"]
    return [*command, "--no-progress", f"--cache-dir={store.tool_cache('uv')}"]
