"""Python packages: resolved by uv, and installed once into a tree that any cell can take."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError
from leakmatrix.images import conda, store
from leakmatrix.images.layout import PREFIX
from leakmatrix.images.processes import call
from leakmatrix.images.sources import Source
from leakmatrix.images.workbench import Workbench

_CHANGE = re.compile(r"^ ([-+]) ([\w.-]+)(==\S+| @ \S+)", re.MULTILINE)


def resolve(
    bench: Workbench,
    requirements: Sequence[str],
    sources: Sequence[Source],
    *,
    constraints: Sequence[str] = (),
    max_age: float | None = None,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Exact requirements for all but the sources, and the conda packages that they displace."""
    if not requirements and not sources:
        return (), ()

    def look_up() -> tuple[tuple[str, ...], tuple[str, ...]]:
        wheels = [f"{source.name} @ {source.wheel(bench).as_uri()}" for source in sources]
        failure = f"cannot resolve {', '.join([*(s.name for s in sources), *requirements])}"
        with store.scratch() as scratch:
            options = ["--dry-run", *platform_options()]
            if constraints:
                (scratch / "constraints").write_text("\n".join(constraints))
                options.append(f"--constraints={scratch / 'constraints'}")
            if max_age is not None:
                options.append("--refresh")
            arguments = ["pip", "install", *options, "--", *wheels, *requirements]
            try:
                plan = bench.uv(arguments, failure)
            except BuildError as error:
                if "Failed to build" not in error.log:
                    raise
                plan = bench.uv(arguments, failure, compilers=True)
        changes = [(sign, canonicalize_name(name), at) for sign, name, at in _CHANGE.findall(plan)]
        if not changes and "Would make no changes" not in plan:
            raise BuildError(f"{failure}: uv's answer was not understood", plan)
        own = {source.project for source in sources}
        pins = [name + at for sign, name, at in changes if sign == "+" and name not in own]
        displaced = _providers(bench, {name for sign, name, _ in changes if sign == "-"})
        return tuple(sorted(pins)), displaced

    states = [(source.name, source.key) for source in sources]
    return store.remember(
        store.digest("pypi", bench, requirements, states, constraints),
        tuple[tuple[str, ...], tuple[str, ...]],
        look_up,
        what=f"the latest of {', '.join(requirements)}",
        max_age=max_age,
    )


def project_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def tree(key: str, bench: Workbench, pins: Sequence[str], sources: Sequence[Source] = ()) -> Path:
    """A cached folder with what these packages add to `PREFIX`, and no trace of this machine."""

    def fill(to: Path) -> None:
        wanted = [*pins, *(str(source.wheel(bench)) for source in sources)]
        arguments = ["pip", "install", "--no-deps", f"--prefix={to}", *platform_options()]
        failure = f"cannot install {', '.join([*pins, *(source.name for source in sources)])}"
        try:
            bench.uv([*arguments, "--no-build", "--", *wanted], failure)
        except BuildError as error:
            if not re.search(r"--no-build|[Bb]uilding .* is disabled|no binary", error.log):
                raise
            bench.uv([*arguments, "--", *wanted], failure, compilers=True)
        (to / ".lock").unlink(missing_ok=True)
        _forget_this_machine(to)
        _compile(to, bench)

    return store.folder("trees", key, fill)


def platform_options() -> list[str]:
    """Keep a new host from choosing wheels that the base image cannot load."""
    if conda.host_glibc() <= conda.BASE_GLIBC:
        return []
    major, minor = conda.BASE_GLIBC
    return [f"--python-platform={platform.machine()}-manylinux_{major}_{minor}"]


def _providers(bench: Workbench, projects: set[str]) -> tuple[str, ...]:
    metadata = re.compile(r"site-packages/([\w.]+)-[^/]*\.(?:dist|egg)-info")
    return tuple(
        package.name
        for package in (bench.packages if projects else ())
        if projects.intersection(
            map(
                canonicalize_name,
                metadata.findall(" ".join(conda.files_of(package, bench.prefix()))),
            )
        )
    )


def _forget_this_machine(folder: Path) -> None:
    """Overwrite the cache's path in launchers, library search paths and debugging information.

    The new path is padded with slashes to the old one's length, which keeps binaries valid.
    """
    root = os.fsencode(cache_dir(""))
    paths = re.compile(
        re.escape(root) + rb"/(?:tools/\w{20}|scratch/\w{32}|downloads/[\w-]+/[\w-]+/[\w.-]+)"
    )
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_file() or root not in (data := path.read_bytes()):
            continue
        mode = path.stat().st_mode
        path.unlink()  # it is a hard link into uv's cache
        path.write_bytes(paths.sub(lambda old: PREFIX.encode().ljust(len(old[0]), b"/"), data))
        path.chmod(mode)


def _compile(folder: Path, bench: Workbench) -> None:
    """Write bytecode now: a container cannot keep any, and each scenario starts Python anew."""
    script = (
        "import compileall, py_compile, re, sys;"
        "compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], quiet=2, rx=re.compile(sys.argv[3]),"
        " invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)"
    )
    python = bench.prefix() / "bin" / "python"
    command: list[str | Path] = [
        python,
        "-I",
        "-c",
        script,
        folder / "lib",
        f"{PREFIX}/lib",
        "site-packages/.*/tests/",
    ]
    call(command, "cannot compile the packages' bytecode")
