"""A cell's Python on this machine, for uv to resolve against, install with and compile in."""

import configparser
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from leakmatrix.errors import BuildError
from leakmatrix.images import conda, store
from leakmatrix.images.compiler import COMPILERS
from leakmatrix.images.processes import call

_NO_ANSWER = re.compile(r"Request failed after|error sending request|[Nn]etwork .* disabled")
_FOR_UV = {
    "PIP_INDEX_URL": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "PIP_EXTRA_INDEX_URL": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "PIP_FIND_LINKS": ("UV_FIND_LINKS",),
    "PIP_CERT": ("SSL_CERT_FILE",),
}


@dataclass(frozen=True)
class Workbench:
    """It leaves out the ICD, so that cells of different ICDs share all work on their library."""

    packages: conda.Packages
    system_headers: bool = False  # sources need Debian's packages, which only `cc` can see

    def prefix(self) -> Path:
        return conda.tools(self.packages)

    def uv(self, arguments: list[str], failure: str, *, compilers: bool = False) -> str:
        prefix = self.prefix()
        folders = [str(prefix / "bin"), os.environ.get("PATH", os.defpath)]
        variables = {**uv_settings(), "UV_NO_INSTALLER_METADATA": "1"}
        if compilers:
            variables |= {"CPATH": f"{prefix}/include", "LIBRARY_PATH": f"{prefix}/lib"}
            variables["CMAKE_PREFIX_PATH"] = str(prefix)
            if not (prefix / "bin" / "gcc").exists() and not (
                self.system_headers and shutil.which("gcc")
            ):
                folders.insert(1, str(conda.tools(conda.solve(COMPILERS)) / "bin"))
            variables |= {"CC": "gcc", "CXX": "g++"}
        command = [*uv_command(), *arguments[:2], f"--python={prefix}/bin/python", *arguments[2:]]
        variables["PATH"] = os.pathsep.join(folders)
        try:
            return call(command, failure, variables=variables, with_stderr=True)
        except BuildError as error:
            if _NO_ANSWER.search(error.log):
                raise store.Unreachable(str(error), error.log) from error
            raise


def uv_command() -> list[str]:
    command = [find_uv_bin(), "--system-certs", "--no-python-downloads", "--color=never"]
    return [*command, "--no-progress", f"--cache-dir={store.tool_cache('uv')}"]


def pip_settings() -> dict[str, str]:
    """The indexes and certificates that pip is set up to use, as pip's own variables."""
    settings = configparser.RawConfigParser(strict=False)
    files = ["/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf")]
    files += [os.path.join(platformdirs.user_config_dir("pip"), "pip.conf")]
    with suppress(configparser.Error):
        settings.read([*files, os.environ.get("PIP_CONFIG_FILE", os.devnull)])
    found = {}
    for name in _FOR_UV:
        option = name.removeprefix("PIP_").lower().replace("_", "-")
        if value := os.environ.get(name) or settings.get("global", option, fallback=None):
            found[name] = " ".join(value.split())
    return found


def index_settings() -> dict[str, str]:
    """Where pip and uv find packages, for use in a container."""
    settings = {**os.environ, **pip_settings(), **uv_settings()}
    names = [name for pip, uv in _FOR_UV.items() for name in (pip, *uv) if "INDEX" in name]
    return {name: settings[name] for name in names if name in settings}


def uv_settings() -> dict[str, str]:
    """uv reads only its own settings: give it pip's where it has none."""
    settings = pip_settings()
    # uv, unlike pip, stops at a folder that is not there.
    links = settings.get("PIP_FIND_LINKS", "").split()
    settings["PIP_FIND_LINKS"] = ",".join(at for at in links if "://" in at or os.path.isdir(at))
    return {
        _FOR_UV[name][0]: value
        for name, value in settings.items()
        if value and not os.environ.keys() & _FOR_UV[name]
    }
