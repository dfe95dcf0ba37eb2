"""Packages from conda-forge, through py-rattler, which is imported only when there is work."""

import asyncio
import functools
import json
import os
import platform
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leakmatrix import secret, text
from leakmatrix.environments import indexes, store
from leakmatrix.errors import BuildError, Unavailable

if TYPE_CHECKING:
    import rattler

CHANNEL = "https://conda.anaconda.org/conda-forge"
BASE_GLIBC = (2, 36)  # Debian 12's
CUDA = "12.9"  # GPU cells are solved for this, which serves drivers from 525 on


@dataclass(frozen=True, kw_only=True)
class CondaPackage:
    file: str  # within the channel: "linux-64/python-3.12.3-hab00c5b_0_cpython.conda"
    sha256: str
    depends: tuple[str, ...] = ()  # names
    noarch: str | None = None

    @property
    def stem(self) -> str:
        return self.file.partition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2")

    @property
    def name(self) -> str:
        return self.stem.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.stem.rsplit("-", 2)[1]

    @property
    def abi(self) -> str:
        """Of Python itself: `3.12`, or `3.14t` for a free-threaded build."""
        return ".".join(self.version.split(".")[:2]) + "t" * self.stem.endswith("t")


Packages = tuple[CondaPackage, ...]


def mirror() -> str:
    url = os.environ.get("LEAKMATRIX_CONDA_MIRROR", "").rstrip("/")
    return secret.reveal(indexes.address(url)) or CHANNEL


def host_glibc() -> tuple[int, ...]:
    name, version = platform.libc_ver()
    if name != "glibc":
        raise Unavailable("cells can be built only on Linux with glibc")
    return tuple(int(part) for part in version.split(".")[:2])


def other_platform(packages: Packages) -> str | None:
    """The platform of these packages, such as `linux-aarch64`, unless it is this machine's."""
    own = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
    platforms = (package.file.partition("/")[0] for package in packages)
    return next((each for each in platforms if each not in (own, "noarch")), None)


def solve(specs: Sequence[str], *, gpu: bool = False, max_age: float | None = None) -> Packages:
    """Packages that meet `specs` both on this machine and on the default base image."""
    glibc = ".".join(map(str, min(host_glibc(), BASE_GLIBC)))
    system = {"__unix": "0", "__linux": "5.10", "__glibc": glibc}

    def look_up() -> Packages:
        if not gpu:
            return _solve(specs, system)
        try:
            return _solve(specs, system | {"__cuda": CUDA})
        except store.Unreachable:
            raise
        except BuildError:
            return _solve(specs, system | {"__cuda": "99"})  # the specs ask for a newer one

    key = store.digest(
        "conda", platform.machine(), system | ({"__cuda": CUDA} if gpu else {}), specs
    )
    what = "conda-forge's latest packages"
    return store.remember(key, Packages, look_up, what=what, max_age=max_age)


def _solve(specs: Sequence[str], system: dict[str, str]) -> Packages:
    import rattler

    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in system.items()
    ]
    with store.exclusively("conda-solve"), _failing_as(f"cannot resolve {', '.join(specs)}"):
        gateway = _gateway(store.tool_cache("repodata"))
        records = asyncio.run(rattler.solve([CHANNEL], specs, gateway, virtual_packages=virtual))
    packages = (
        CondaPackage(
            file=f"{record.subdir}/{record.file_name}",
            sha256=(record.sha256 or b"").hex(),
            depends=tuple(sorted({name_in(spec) for spec in record.depends})),
            noarch="python" if record.noarch.python else None,
        )
        for record in records
    )
    return tuple(sorted(packages, key=lambda package: package.name))


def records_of(name: str) -> list[tuple[str, list[str]]]:
    """The version and the dependencies of each build of a package for this machine."""
    return [(str(record.version), record.depends) for record in _records([name])]


def licences(packages: Packages) -> dict[str, str]:
    files = {package.file for package in packages}
    return {
        record.name.normalized: record.license or ""
        for record in _records([package.name for package in packages])
        if f"{record.subdir}/{record.file_name}" in files
    }


def _records(names: Sequence[str]) -> list["rattler.RepoDataRecord"]:
    import rattler

    failure = f"cannot list the versions of {text.listed(list(names))}"
    with store.exclusively("conda-solve"), _failing_as(failure):
        gateway = _gateway(store.tool_cache("repodata"))
        subdirs = [rattler.Subdir.current(), rattler.Subdir("noarch")]
        found = asyncio.run(gateway.query([CHANNEL], subdirs, names, recursive=False))
    return [record for records in found for record in records]


def name_in(spec: str) -> str:
    name = spec.rpartition("::")[2].strip().lower()
    return name[: min((name.index(mark) for mark in " <>=!~[" if mark in name), default=len(name))]


def closure(packages: Packages, specs: Iterable[str]) -> Packages:
    """Those of `packages` that `specs` need, directly or not."""
    depends = {package.name: package.depends for package in packages}
    needed: set[str] = set()
    waiting = [name_in(spec) for spec in specs]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting.extend(depends.get(name, ()))
    return tuple(package for package in packages if package.name in needed)


def install(
    packages: Packages,
    folder: Path,
    *,
    channel: str = CHANNEL,
    seen_as: str | None = None,
) -> None:
    """Link `packages` into `folder`, with their paths set for use at `seen_as`."""
    import rattler

    records = []
    for package in packages:
        subdir, file = package.file.split("/")
        record = rattler.PackageRecord(
            package.name,
            package.version,
            rattler.BuildString(package.stem.rsplit("-", 1)[1]),
            0,
            subdir,
            noarch="python" if package.noarch else None,
            depends=list(package.depends),
            sha256=bytes.fromhex(package.sha256) or None,
            python_site_packages_path=f"lib/python{package.abi}/site-packages"
            if package.name == "python"
            else None,
        )
        records.append(rattler.RepoDataRecord(record, file, f"{channel}/{package.file}", CHANNEL))
    with _failing_as("cannot install conda-forge's packages"):
        asyncio.run(
            rattler.install(
                records,
                folder,
                cache_dir=store.tool_cache("conda"),
                execute_link_scripts=False,
                show_progress=False,
                client=_client(),
                alternative_target_prefix=seen_as,
            )
        )
    _restore_source_dates(folder)


def _restore_source_dates(folder: Path) -> None:
    """Give each source the date that its bytecode expects, which packing has lost."""
    for bytecode in folder.glob("lib/python*/**/__pycache__/*.pyc"):
        source = bytecode.parent.with_name(bytecode.name.partition(".")[0] + ".py")
        with bytecode.open("rb") as file, suppress(FileNotFoundError, struct.error):
            by_hash, date, size = struct.unpack("<4xIII", file.read(16))
            if not by_hash and source.stat().st_size == size:
                os.utime(source, (date, date))


def tools(packages: Packages) -> Path:
    """A cached folder with `packages`, for use on this machine."""
    return store.folder("tools", store.digest(packages), lambda to: install(packages, to))


def files_of(package: CondaPackage, folder: Path) -> list[str]:
    record = json.loads((folder / "conda-meta" / f"{package.stem}.json").read_bytes())
    return list(record["files"])


def cut_record(package: CondaPackage, folder: Path) -> str:
    """Cut a package's entry down to what says nothing of this machine; give its path."""
    name = f"conda-meta/{package.stem}.json"
    record = json.loads((folder / name).read_bytes())
    kept = ("name", "version", "build", "subdir", "sha256", "depends", "files")
    (folder / name).write_text(json.dumps({key: record[key] for key in kept if key in record}))
    return name


@functools.cache
def _gateway(cache: Path) -> "rattler.Gateway":
    import rattler

    return rattler.Gateway(cache, client=_client())


def _client() -> "rattler.Client":
    import rattler

    settings = 'tls-root-certs = "system"\n'
    if mirror() != CHANNEL:
        settings += f"[mirrors]\n'{CHANNEL}/' = [{json.dumps(mirror() + '/')}]\n"
    return rattler.Client.from_config(rattler.Config.from_toml(settings))


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    from rattler.exceptions import GatewayError

    try:
        yield
    except Exception as error:  # rattler's errors have no common base
        kind = store.Unreachable if isinstance(error, GatewayError) else BuildError
        raise kind(failure, str(error)) from error
