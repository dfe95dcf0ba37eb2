"""Python packages: resolved by uv, and installed once into a folder that any cell can take."""

import os
import platform
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from leakmatrix import secret
from leakmatrix.cache import cache_dir
from leakmatrix.environments import conda, store
from leakmatrix.environments.installer import Installer
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.recipe import with_extras
from leakmatrix.environments.wheels import PackageSource
from leakmatrix.errors import BuildError
from leakmatrix.matrix.values import project_of
from leakmatrix.programs import call
from leakmatrix.secret import Text
from leakmatrix.stored import write_whole

Names = tuple[str, ...]

# Bytecode is written now: a container cannot keep any, and each scenario starts Python anew.
_COMPILE = f"""
import compileall, py_compile, re, sys
compileall.compile_dir(
    sys.argv[1], ddir="{PREFIX}/lib", quiet=2, rx=re.compile("site-packages/.*/tests/"),
    invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH,
)
"""


class _Action(msgspec.Struct):
    name: str
    action: str  # "uninstalled", or a kind of installing
    version: str | None = None


class _DryRun(msgspec.Struct):
    """uv calls this format a preview, so pyproject.toml allows only versions that were tried."""

    changes: list[_Action]


def resolve(
    installer: Installer,
    sources: Sequence[PackageSource],
    constraints: Sequence[str] = (),
    *,
    max_age: float | None = None,
) -> tuple[Names, Names]:
    """Exact requirements for all but the sources, and the conda packages that they displace."""
    requirements = installer.recipe.pip
    if not requirements and not sources:
        return (), ()

    def look_up() -> tuple[Names, Names]:
        wanted, failure = _wanted(installer, sources)
        with store.scratch() as scratch:
            (scratch / "pins").write_text("\n".join(_with_secrets(constraints, installer, sources)))
            options = [f"--constraints={scratch / 'pins'}", *platform_options()]
            options += [] if max_age is None else ["--refresh"]
            dry_run = ["--dry-run", "--output-format=json", *options, "--", *wanted]
            answer = installer.install(dry_run, failure)
            urls = _urls(installer, sources, options) if "@" in "".join(wanted) else {}
        try:
            changes = msgspec.json.decode(answer, type=_DryRun).changes
        except msgspec.DecodeError as error:
            raise BuildError(f"{failure}: uv's answer was not understood ({error})") from error
        removed = {change.name for change in changes if change.action == "uninstalled"}
        own = {source.project for source in sources}
        pins = (
            str(urls.get(change.name) or f"{change.name}=={change.version}")
            for change in changes
            if change.action != "uninstalled" and change.name not in own
        )
        providers = _provided(installer).items() if removed else ()
        return tuple(sorted(pins)), tuple(name for name, has in providers if has & removed)

    states = [(with_extras(source.package), source.key) for source in sources]
    return store.remember(
        store.digest("pypi", installer.key, installer.packages, requirements, states, constraints),
        tuple[Names, Names],
        look_up,
        what=f"the latest of {', '.join(map(str, requirements))}",
        max_age=max_age,
    )


def _wanted(installer: Installer, sources: Sequence[PackageSource]) -> tuple[list[str], str]:
    """The requirements for uv, and what to say if it cannot meet them."""
    pip, names = installer.recipe.pip, [with_extras(source.package) for source in sources]
    wheels = (source.wheel(installer).as_uri() for source in sources)
    wanted = [*map(" @ ".join, zip(names, wheels, strict=True)), *map(secret.reveal, pip)]
    return wanted, f"cannot resolve {', '.join([*names, *map(str, pip)])}"


def _urls(
    installer: Installer, sources: Sequence[PackageSource], options: list[str]
) -> dict[str, Text]:
    """Exact requirements for the packages that come from a URL, which a dry run does not give."""
    wanted, failure = _wanted(installer, sources)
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
        urls[package["name"]] = secret.in_url(f"{package['name']} @ {url}")
    return urls


def _with_secrets(
    pins: Sequence[str], installer: Installer, sources: Sequence[PackageSource]
) -> list[str]:
    """A pin is stored without its secrets, and gets them back from whoever asked for it."""
    urls = _urls(installer, sources, platform_options()) if "://" in "".join(pins) else {}

    def whole(pin: str) -> str:
        asked = secret.reveal(urls.get(project_of(pin), pin))
        address = asked.rpartition("@")[0] if " @ git+" in asked else asked  # the commit may differ
        public = str(secret.in_url(address))
        return address + pin.removeprefix(public) if pin.startswith(public) else pin

    return list(map(whole, pins))


def install(
    key: str,
    installer: Installer,
    pins: Sequence[str],
    own: list[PackageSource],
    sources: list[PackageSource],
) -> Path:
    """A cached folder with what `pins` and `own` add to `PREFIX`, and no trace of this machine.

    `sources` are all that the cell has.
    """

    def fill(to: Path) -> None:
        wanted = [*_with_secrets(pins, installer, sources), *(str(s.wheel(installer)) for s in own)]
        options = ["--no-deps", f"--prefix={to}", *platform_options()]
        failure = f"cannot install {', '.join([*pins, *(source.project for source in own)])}"
        installer.install([*options, "--", *wanted], failure, "--no-build")
        (to / ".lock").unlink(missing_ok=True)
        _forget_this_machine(to)
        _forget_secrets(to)
        python = installer.prefix() / "bin" / "python"
        call([python, "-I", "-c", _COMPILE, to / "lib"], "cannot compile the packages' bytecode")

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


def _forget_secrets(folder: Path) -> None:
    """A package's metadata repeats the URLs of what it requires."""
    for file in folder.glob("lib/*/site-packages/*.dist-info/METADATA"):
        whole = os.fsdecode(file.read_bytes())
        public = re.sub("(?m)^Requires-Dist:.*", lambda line: str(secret.in_url(line[0])), whole)
        if public != whole:
            write_whole(file, os.fsencode(public))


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
