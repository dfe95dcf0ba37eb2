"""The shell commands that lead from nothing to the reproducer's output, with the versions seen."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from leakmatrix import secret
from leakmatrix.environments.recipe import Recipe
from leakmatrix.explain.explanation import Explanation
from leakmatrix.explain.reproducer import NAME
from leakmatrix.matrix.cells import Cell, GitRef, LocalPath, Release
from leakmatrix.matrix.values import project_of

PREFIX = "$CONDA_PREFIX"


def setup_commands(
    explanation: Explanation, cell: Cell | None, names: Iterable[str]
) -> Iterator[str]:
    """`names` are the packages to install."""
    versions, python = explanation.identity.packages, explanation.identity.python
    urls = _urls(explanation, cell)
    pins = {name: _pin(name, versions.get(name), urls.get(name)) for name in names}
    conda: list[str] = []
    if cell:
        recipe = Recipe.of(cell)
        for name in map(project_of, (*recipe.conda, *recipe.icd_specs)):
            conda.append(f"{name}={versions[name]}" if name in versions else name)
            pins.pop(name, None)
        if any(isinstance(each.source, Release) and each.source.conda for each in cell.packages):
            from_pip = [*map(project_of, recipe.pip), *urls]  # conda's may have another name
            pins = {name: pin for name, pin in pins.items() if name in from_pip}
        if apt := [*cell.apt, *cell.icd.apt]:
            yield shlex.join(["apt-get", "install", *apt])
        for script in filter(None, [cell.icd.script, cell.script]):
            yield f"# the measured environment also ran the script {script.name!r}"
    number = python.removesuffix("t")
    if conda:
        interpreter = f"python{'-freethreading' * (number != python)}={number}"
        yield f"conda create -y -n leak -c conda-forge pip {shlex.join([interpreter, *conda])}"
        yield "conda activate leak"
    else:
        release = ".".join(number.split(".")[:2]) + python.removeprefix(number)
        yield f"python{release} -m venv leak && . leak/bin/activate"
    yield from _pip(pins, cell.index if cell else ())
    yield from _run(cell) if cell else [f"python {NAME}"]


def _urls(explanation: Explanation, cell: Cell | None) -> dict[str, str]:
    """Where the packages came from that are in no index. A cell's own installs are of its cache."""
    installed = explanation.distributions
    if not (cell and (explanation.is_built or explanation.environment.overlays)):
        return {name: each.url for name, each in installed.items() if each.url}
    asked = (Requirement(secret.reveal(text)) for text in cell.pip)
    urls = {project_of(each.name): each.url for each in asked if each.url}
    urls |= {name: each.url for name, each in installed.items() if each.url and each.commit}
    for package in cell.packages:
        name, source = project_of(package.name), package.source
        if isinstance(source, GitRef):
            urls[name] = f"git+{source.url}@{explanation.commits.get(name, source.ref)}"
        elif isinstance(source, LocalPath):
            urls[name] = "file:"
    return urls


def _pin(name: str, version: str | None, url: str | None) -> str:
    if not url:
        return f"{name}=={version}" if version else name
    parts = urlsplit(url)
    if parts.scheme.endswith("file") or not parts.hostname:
        return f"./{name}"
    if "+" not in parts.scheme:  # its folders are hidden as an index's are
        folder, slash, file = parts.path.rpartition("/")
        hidden = secret.in_index(f"{parts.scheme}://{parts.netloc}{folder}/")
        url = url.replace(parts.path, urlsplit(str(hidden)).path.removesuffix("/") + slash + file)
    return f"{name} @ {secret.in_url(url)}"


def _pip(pins: Mapping[str, str], indexes: Sequence[secret.Text]) -> Iterator[str]:
    for name, pin in pins.items():
        if pin.startswith("./"):
            yield f"# {pin} means the local copy of {name} that was measured"
        elif secret.HIDDEN in pin:
            yield f"# {secret.HIDDEN} hides a part of {name}'s address that may be private"
    if pins:
        options = ""
        for number, index in enumerate(indexes, 1):
            if urlsplit(str(index)).netloc in secret.PUBLIC_HOSTS:
                options += f"--extra-index-url {shlex.quote(str(index))} "
            else:
                yield f"# set INDEX{number} to the address of a further package index"
                options += f'--extra-index-url "${{INDEX{number}:?}}" '
        yield f"pip install {options}{shlex.join(pins.values())}"


def _run(cell: Cell) -> Iterator[str]:
    """Of a variable that may hold a secret, as any of a project's own ICD may, only the name."""
    icd, settings = cell.icd, []
    if library := icd.library_in(PREFIX):
        spelled = _in_prefix(library) if icd.built_in else '"${ICD_LIBRARY:?}"'
        yield f"mkdir -p vendors && echo {spelled} > vendors/only.icd"
        settings.append('OCL_ICD_VENDORS="$PWD/vendors/"')
    ours = icd.variables(PREFIX) if icd.built_in else {}
    settings += [f"{name}={_in_prefix(str(ours[name]))}" for name in ours if name not in cell.env]
    plain = {
        n: v for n, v in cell.env.items() if isinstance(v, str) and not secret.names_credential(n)
    }
    settings += [f"{name}={shlex.quote(value)}" for name, value in plain.items()]
    names = [*cell.env, *(name for name, _ in icd.env if name not in ours)]
    if hidden := [name for name in names if name not in plain]:
        yield f"# the measured run also set these variables: {' '.join(hidden)}"
    yield " ".join([*settings, "python", NAME])


def _in_prefix(text: str) -> str:
    """Quoted for a shell, which still fills in the prefix."""
    return f'"{PREFIX}"'.join(part and shlex.quote(part) for part in text.split(PREFIX))
