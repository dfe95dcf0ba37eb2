"""uv, set up for one cell: with its Python on this machine, its indexes and its date."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from leakmatrix import secret
from leakmatrix.environments import compiler, conda, indexes, store
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import BuildError
from leakmatrix.matrix.values import project_of
from leakmatrix.programs import CommandFailed, call

# uv would write a package's URL beside it, and break a secret over two lines of its log.
_UV_VARIABLES = {"UV_NO_INSTALLER_METADATA": "1", "UV_NO_WRAP": "1"}
_NOT_DONE = 2  # uv's status when it could not do its work; 1 is an answer, such as "no solution"


@dataclass(frozen=True)
class Installer:
    recipe: Recipe
    all_packages: conda.Packages

    @cached_property
    def packages(self) -> conda.Packages:
        """Those that the library needs, so that cells of different ICDs share the work on it."""
        return conda.closure(self.all_packages, self.recipe.library_specs)

    @cached_property
    def key(self) -> str:
        """Leaves out Python's own libraries, of which each ICD may bring other builds."""
        recipe, of_python = self.recipe, conda.closure(self.packages, ["python"])
        (python,) = (package for package in of_python if package.name == "python")
        added = [p for p in conda.closure(self.packages, recipe.conda) if p not in of_python]
        hidden = secret.checksum([*recipe.pip, *recipe.build_with])
        choices = (recipe.exclude_newer, recipe.build_with, indexes.key(recipe.index), hidden)
        tools = (bool(recipe.apt), bool(recipe.icd.library), compiler.WRAPPERS)
        return store.digest(python.abi, added, choices, tools)

    @property
    def build_with(self) -> list[str]:
        return list(map(secret.reveal, self.recipe.build_with))

    def prefix(self) -> Path:
        return conda.tools(self.packages)

    def date_options(self) -> list[str]:
        """What was asked for by its exact version, or to build with, is taken whatever its date."""
        if not self.recipe.exclude_newer:
            return []
        exempt = [*self.recipe.build_with, *(text for text in self.recipe.pip if "==" in str(text))]
        return [
            f"--exclude-newer={self.recipe.exclude_newer}",
            *(f"--exclude-newer-package={name}=false" for name in set(map(project_of, exempt))),
        ]

    def uv(
        self,
        command: str,
        arguments: Sequence[str],
        failure: str,
        own: Mapping[str, str] | None = None,
    ) -> str:
        """Run one of uv's commands, such as `pip install`, and give its standard output."""
        variables = {
            **indexes.uv_settings(self.recipe.index),
            **_UV_VARIABLES,
            "PATH": self._path(),
        }
        variables |= own or {}
        with store.scratch() as scratch:
            options = [f"--python={self.prefix()}/bin/python", *self.date_options()]
            if self.recipe.build_with:
                (scratch / "build-with").write_text("\n".join(self.build_with))
                options.append(f"--build-constraints={scratch / 'build-with'}")
            try:
                line = [*uv_command(), *command.split(), *options, *arguments]
                return call(line, failure, variables=variables)
            except CommandFailed as error:
                if error.status == _NOT_DONE:
                    raise store.Unreachable(str(error), error.log) from error
                raise

    def install(self, arguments: Sequence[str], failure: str, *first: str) -> str:
        """The compilers are fetched only if the `first` try fails: a package may have no wheel."""
        if refusal := self._refusal:
            raise store.Unreachable(f"{failure}: an index refuses the login", refusal)
        try:
            return self.uv("pip install", [*first, *arguments], failure)
        except BuildError as error:
            if isinstance(error, store.Unreachable) and not first:
                raise
            return self.uv("pip install", arguments, failure, self.compilers())

    @cached_property
    def _refusal(self) -> str:
        """uv would pass such an index over, and take a stranger's package of the same name."""
        name = project_of([*self.recipe.pip, *(each.name for each in self.recipe.packages)][0])
        for url in map(secret.reveal, self.recipe.index):
            alone = {"UV_DEFAULT_INDEX": url, "UV_INDEX": "", "UV_EXTRA_INDEX_URL": ""}
            options = ["--index-strategy=first-index", "--dry-run", "--no-deps", "--no-build"]
            try:
                self.uv("pip install", [*options, "--", name], "cannot ask", alone)
            except BuildError as error:
                # An index on S3 answers 403 to anyone for a name that it does not have.
                if "401 Unauthorized" in error.log or ("@" in url and "403 Forbidden" in error.log):
                    return error.log
        return ""

    def _path(self) -> str:
        return f"{self.prefix()}/bin:{os.environ.get('PATH', os.defpath)}"

    def compilers(self) -> Mapping[str, str]:
        """The variables with which uv can compile."""
        prefix, path = self.prefix(), self._path()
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
