"""A cell as a Dockerfile and its context, for people who build images with their own tools.

What a user wrote goes into a file of the context or into a JSON array, where nothing expands it.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from uv import find_uv_bin

from leakmatrix.environments import conda, image, layout, store
from leakmatrix.environments.layers import certificates
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.plan import Plan
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Driver

_CONTEXT = "cell"  # the folder beside the Dockerfile, and in the image while it is built
# The base may have no certificates, and Python has brought some.
_APT = (
    f'get="apt-get -y -o Acquire::https::CaInfo={PREFIX}/ssl/cacert.pem"; $get update; '
    'DEBIAN_FRONTEND=noninteractive $get install --no-install-recommends -- "$@"; '
    "rm -rf /var/lib/apt/lists/*"
)


def write(plan: Plan, driver: Driver | None, base: str, to: Path) -> Path:
    """Write `to`/Dockerfile, and replace the folder of files that it copies."""
    lines = [
        "# Written by `leakmatrix build --dockerfiles`.",
        f"ARG BASE={_quoted(base)}",
        "",
        *_prefix_stage(plan, to / _CONTEXT),
        "",
        *_cell_stage(plan, driver, to / _CONTEXT),
    ]
    (to / "Dockerfile").write_text("\n".join(lines) + "\n", "utf-8")
    return to / "Dockerfile"


def _prefix_stage(plan: Plan, context: Path) -> Iterator[str]:
    store.remove(context)
    context.mkdir(parents=True)
    _link(conda.tools(conda.solve(["micromamba"])) / "bin" / "micromamba", context)
    _link(Path(find_uv_bin()), context)
    (context / "certificates.pem").write_bytes(certificates())
    urls = (f"{conda.CHANNEL}/{each.file}#sha256:{each.sha256}" for each in plan.pins.conda)
    (context / "conda.txt").write_text("\n".join(["@EXPLICIT", *urls, ""]))
    wheels = [f"/{_CONTEXT}/{_link(wheel, context).name}" for wheel in plan.wheels()]
    (context / "requirements.txt").write_text("\n".join([*plan.pins.pip, *wheels, ""]), "utf-8")
    layout.write_icd(plan.recipe.icd, context / "icd", PREFIX)

    yield "# The installers and the certificates stay in this stage."
    yield "FROM $BASE AS prefix"
    yield "USER 0"
    yield f"COPY {_CONTEXT} /{_CONTEXT}"
    yield f"ENV SSL_CERT_FILE=/{_CONTEXT}/certificates.pem"
    create = ["create", "--yes", f"--ssl-verify=/{_CONTEXT}/certificates.pem", f"--prefix={PREFIX}"]
    yield _run(f"/{_CONTEXT}/micromamba", *create, f"--file=/{_CONTEXT}/conda.txt")
    if plan.pins.pip or wheels:
        options = [f"--index={url}" for url in plan.recipe.index]
        options += ["--index-strategy=unsafe-first-match"] if options else []
        options += ["--no-deps", "--compile-bytecode", f"--python={PREFIX}/bin/python"]
        yield _run(f"/{_CONTEXT}/uv", "pip", "install", *options, f"-r/{_CONTEXT}/requirements.txt")
    yield _run("rm", "-rf", f"{PREFIX}/{layout.VENDORS}")
    yield _run("cp", "-a", f"/{_CONTEXT}/icd/.", PREFIX)


def _cell_stage(plan: Plan, driver: Driver | None, context: Path) -> Iterator[str]:
    recipe, pins = plan.recipe, plan.pins

    def apt(packages: Sequence[str]) -> list[str]:
        return [_run("sh", "-ec", _APT, "apt", *packages)] if packages else []

    def script(name: str, text: bytes | None) -> Iterator[str]:
        if text is not None:
            (context / name).write_bytes(text)
            (context / name).chmod(0o755)
            yield f"COPY {_CONTEXT}/{name} /{name}"
            in_empty_folder = ("sh", "-ec", 'cd "$(mktemp -d)"; "$@"; rm -rf "$PWD" "$0"')
            yield _run(*in_empty_folder, f"/{name}", *layout.script_command(text, f"/{name}"))

    yield "FROM $BASE"
    yield "USER 0"
    yield f"COPY --from=prefix {PREFIX} {PREFIX}"
    requests, labels = image.settings(recipe, driver)
    names = {package.name for package in pins.conda}
    for name, value in (layout.variables(recipe, PREFIX, names, {"PATH": ""}) | requests).items():
        inherited = f"${{{name}:+:${name}}}" if name in layout.SEARCH_PATHS else ""
        yield f"ENV {name}={_quoted(value, inherited)}"
    yield from apt([*recipe.icd.apt_specs, *pins.icd_apt])
    if recipe.icd_script is not None:
        yield from script("icd-script", recipe.icd_script)
        yield _run("sh", "-ec", image.ONLY_OUR_ICD)
    yield from apt([*recipe.apt, *pins.apt])
    yield from script("library-script", recipe.script)
    if recipe.driver:
        yield from (
            _run("ln", "-sf", layout.DRIVER_LIBRARY, f"/{at}") for at in layout.DRIVER_LINKS
        )
    yield from (f"LABEL {name}={_quoted(value)}" for name, value in labels.items())
    yield 'CMD ["python"]'


def _run(*command: str) -> str:
    return f"RUN {json.dumps(command)}"


def _quoted(text: str, expanded: str = "") -> str:
    if not text.isprintable():
        raise BuildError(f"a Dockerfile cannot hold the value {text!r}")
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + expanded + '"'


def _link(file: Path, folder: Path) -> Path:
    """A hard link where the disk allows one, since every cell's context has the same tools."""
    try:
        os.link(file.resolve(), folder / file.name)
    except OSError:
        shutil.copy2(file, folder / file.name)
    return folder / file.name
