"""A cell as a Dockerfile and its context, for people who build images with their own tools.

What a user wrote goes into a file of the context or into a JSON array, where nothing expands it.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from leakmatrix.environments import conda, folder, image, layout, store
from leakmatrix.environments.layers import certificates
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.plan import BuildPlan
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Driver
from leakmatrix.stored import write_whole

_HEADER = "# Written by `leakmatrix build --dockerfiles`."
_CONTEXT = "cell"  # the folder beside the Dockerfile, and in the image while it is built
# The base may have no certificates, and Python has brought some.
_APT = (
    f'get="apt-get -y -o Acquire::https::CaInfo={PREFIX}/ssl/cacert.pem"; $get update; '
    'DEBIAN_FRONTEND=noninteractive $get install --no-install-recommends -- "$@"; '
    "rm -rf /var/lib/apt/lists/*"
)


def write(plan: BuildPlan, driver: Driver | None, base: str, to: Path) -> Path:
    """Write `to`/Dockerfile, and replace the folder of files that it copies."""
    file, context = to / "Dockerfile", to / _CONTEXT
    if (os.path.lexists(file) or os.path.lexists(context)) and not _is_ours(file, context):
        raise BuildError(
            f"{file} or {context} was not written by leakmatrix, or has been edited: move it away"
        )
    write_whole(file, f"{_HEADER}\n".encode())  # so that a half-written context is known as ours
    store.remove(context)
    context.mkdir()
    stages = [*_prefix_stage(plan, context), "", *_cell_stage(plan, driver, context)]
    body = "\n".join([f"ARG BASE={_quoted(base)}", "", *stages, ""])
    write_whole(file, f"{_signature(body)} {_checksum(context)}\n{body}".encode())
    return file


def _signature(body: str) -> str:
    return f"{_HEADER} Checksums {store.digest(body)}"


def _checksum(context: Path) -> str:
    files = (path for path in sorted(context.rglob("*")) if path.is_file())
    return store.digest([(bytes(f.relative_to(context)), store.file_digest(f)) for f in files])


def _is_ours(file: Path, context: Path) -> bool:
    """Up to 0.2.0 it had no checksums."""
    data = file.read_bytes() if file.is_file() else b""
    header, _, body = data.decode(errors="replace").partition("\n")
    signature, _, checksum = header.rpartition(" ")
    return header == _HEADER or (
        signature == _signature(body) and (not context.exists() or checksum == _checksum(context))
    )


def _prefix_stage(plan: BuildPlan, context: Path) -> Iterator[str]:
    """Python packages come installed, so that the Dockerfile needs no index and no secret."""
    micromamba = conda.tools(conda.solve(["micromamba"])) / "bin" / "micromamba"
    shutil.copy(micromamba, context)
    (context / "certificates.pem").write_bytes(certificates())
    urls = (f"{conda.CHANNEL}/{each.file}#sha256:{each.sha256}" for each in plan.pins.conda)
    (context / "conda.txt").write_text("\n".join(["@EXPLICIT", *urls, ""]))
    (context / "requirements.txt").write_text("\n".join([*plan.pins.pip, ""]), "utf-8")
    for file_set in plan.file_sets:  # copies, or an edit to the context would change the cache
        folder.add_files(file_set.folder(), context / "files", shutil.copy2)
    layout.write_icd(plan.recipe.icd, context / "files", PREFIX)

    yield "# The installer and the certificates stay in this stage."
    yield "FROM $BASE AS prefix"
    yield "USER 0"
    yield f"COPY {_CONTEXT} /{_CONTEXT}"
    yield f"ENV SSL_CERT_FILE=/{_CONTEXT}/certificates.pem"
    create = ["create", "--yes", f"--ssl-verify=/{_CONTEXT}/certificates.pem", f"--prefix={PREFIX}"]
    yield _run(f"/{_CONTEXT}/micromamba", *create, f"--file=/{_CONTEXT}/conda.txt")
    yield _run("rm", "-rf", f"{PREFIX}/{layout.VENDORS}")
    yield _run("cp", "-a", "--remove-destination", f"/{_CONTEXT}/files/.", PREFIX)
    yield _run("chmod", "-R", "a+rX", PREFIX)


def _cell_stage(plan: BuildPlan, driver: Driver | None, context: Path) -> Iterator[str]:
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
