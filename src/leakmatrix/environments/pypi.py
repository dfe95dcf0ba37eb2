"""Python packages: resolved by uv, and installed once into a folder that any cell can take."""

import os
import platform
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from leakmatrix.cache import cache_dir
from leakmatrix.environments import conda, store
from leakmatrix.environments.installer import Installer
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.processes import CommandFailed, call
from leakmatrix.environments.recipe import project_of, with_extras
from leakmatrix.environments.wheels import Source
from leakmatrix.errors import BuildError

Names = tuple[str, ...]


class _Action(msgspec.Struct):
    name: str
    action: str  # "uninstalled", or a kind of installing
    version: str | None = None


class _DryRun(msgspec.Struct):
    changes: list[_Action]


def resolve(
    installer: Installer,
    sources: Sequence[Source],
    *,
    constraints: Sequence[str] = (),
    max_age: float | None = None,
) -> tuple[Names, Names]:
    """Exact requirements for all but the sources, and the conda packages that they displace."""
    requirements = installer.recipe.pip
    if not requirements and not sources:
        return (), ()
    names = [with_extras(source.package) for source in sources]
    failure = f"cannot resolve {', '.join([*names, *requirements])}"

    def look_up() -> tuple[Names, Names]:
        wheels = (source.wheel(installer).as_uri() for source in sources)
        wanted = [*map(" @ ".join, zip(names, wheels, strict=True)), *requirements]
        with store.scratch() as scratch:
            (scratch / "constraints").write_text("\n".join(constraints))
            options = [f"--constraints={scratch / 'constraints'}", *platform_options()]
            refresh = [] if max_age is None else ["--refresh"]
            changes = _dry_run(installer, [*options, *refresh, "--", *wanted], failure)
            direct = any("@" in requirement for requirement in wanted)
            urls = _urls(installer, options, wanted, failure) if direct else {}
        removed = {change.name for change in changes if change.action == "uninstalled"}
        own = {source.project for source in sources}
        pins = (
            urls.get(change.name) or f"{change.name}=={change.version}"
            for change in changes
            if change.action != "uninstalled" and change.name not in own
        )
        providers = _provided(installer).items() if removed else ()
        return tuple(sorted(pins)), tuple(name for name, has in providers if has & removed)

    states = [(name, source.key) for name, source in zip(names, sources, strict=True)]
    return store.remember(
        store.digest("pypi", installer.key, requirements, states, constraints),
        tuple[Names, Names],
        look_up,
        what=f"the latest of {', '.join(requirements)}",
        max_age=max_age,
    )


def _dry_run(installer: Installer, arguments: list[str], failure: str) -> list[_Action]:
    arguments = ["--dry-run", "--output-format=json", *arguments]
    try:
        answer = installer.uv("pip install", arguments, failure)
    except CommandFailed:  # a package with no wheel may need a compiler to tell what it requires
        answer = installer.uv("pip install", arguments, failure, compilers=True)
    try:
        return msgspec.json.decode(answer, type=_DryRun).changes
    except msgspec.DecodeError as error:
        raise BuildError(f"{failure}: uv's answer was not understood ({error})", answer) from error


def _urls(
    installer: Installer, options: list[str], wanted: list[str], failure: str
) -> dict[str, str]:
    """Exact requirements for the packages that come from a URL, which a dry run does not give."""
    with store.scratch() as scratch:
        (scratch / "wanted").write_text("\n".join(wanted))
        from_conda = set[str]().union(*_provided(installer).values()) - set(map(project_of, wanted))
        (scratch / "excludes").write_text("\n".join(from_conda))
        options = [*options, "--format=pylock.toml", f"--excludes={scratch / 'excludes'}"]
        lock = installer.uv("pip compile", [*options, str(scratch / "wanted")], failure)
    urls = {}
    for package in tomllib.loads(lock).get("packages", ()):
        if not (place := package.get("vcs") or package.get("archive") or package.get("directory")):
            continue
        url = place.get("url") or (cache_dir("scratch") / place["path"]).resolve().as_uri()
        if "vcs" in package:
            url = f"{place['type']}+{url}@{place['commit-id']}"
        if "subdirectory" in place:
            url += f"#subdirectory={place['subdirectory']}"
        urls[package["name"]] = f"{package['name']} @ {url}"
    return urls


def install(
    key: str, installer: Installer, pins: Sequence[str], sources: Sequence[Source] = ()
) -> Path:
    """A cached folder with what these packages add to `PREFIX`, and no trace of this machine."""

    def fill(to: Path) -> None:
        wanted = [*pins, *(str(source.wheel(installer)) for source in sources)]
        arguments = ["--no-deps", f"--prefix={to}", *platform_options(), "--", *wanted]
        failure = f"cannot install {', '.join([*pins, *(source.project for source in sources)])}"
        try:
            installer.uv("pip install", ["--no-build", *arguments], failure)
        except BuildError:  # the compilers are fetched only for a package that has no wheel
            installer.uv("pip install", arguments, failure, compilers=True)
        (to / ".lock").unlink(missing_ok=True)
        _forget_this_machine(to)
        _compile(to, installer)

    return store.folder("trees", key, fill)


def platform_options() -> list[str]:
    """Keep a new host from choosing wheels that the base image cannot load."""
    if conda.host_glibc() <= conda.BASE_GLIBC:
        return []
    major, minor = conda.BASE_GLIBC
    return [f"--python-platform={platform.machine()}-manylinux_{major}_{minor}"]


def _provided(installer: Installer) -> dict[str, set[str]]:
    """The Python projects that each conda package holds."""
    metadata = re.compile(r"site-packages/([\w.]+)-[^/]*\.(?:dist|egg)-info")
    prefix = installer.prefix()
    return {
        each.name: set(map(project_of, metadata.findall(" ".join(conda.files_of(each, prefix)))))
        for each in installer.packages
    }


def _forget_this_machine(folder: Path) -> None:
    """Overwrite the cache's path in launchers, library search paths and debugging information.

    The new path is padded with slashes to the old one's length, which keeps binaries valid.
    """
    root = os.fsencode(cache_dir(""))
    paths = re.compile(
        re.escape(root) + rb"/(?:(?:tools|scratch)/[\w-]+|downloads/[\w-]+/[\w-]+/[\w.-]+)"
    )
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_file() or root not in (data := path.read_bytes()):
            continue
        mode = path.stat().st_mode
        path.unlink()  # it is a hard link into uv's cache
        path.write_bytes(paths.sub(lambda old: PREFIX.encode().ljust(len(old[0]), b"/"), data))
        path.chmod(mode)


def _compile(folder: Path, installer: Installer) -> None:
    """Write bytecode now: a container cannot keep any, and each scenario starts Python anew."""
    script = (
        "import compileall, py_compile, re, sys;"
        "compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], quiet=2, rx=re.compile(sys.argv[3]),"
        " invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)"
    )
    python = installer.prefix() / "bin" / "python"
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
