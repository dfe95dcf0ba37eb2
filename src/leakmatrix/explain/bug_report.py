"""An explanation as a report for the library's maintainers."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from leakmatrix import __version__
from leakmatrix.environments.environment import Environment
from leakmatrix.environments.processes import without_passwords
from leakmatrix.environments.recipe import Recipe, project_of
from leakmatrix.explain.explanation import Explanation
from leakmatrix.explain.render import render
from leakmatrix.explain.reproducer import NAME, POOLS
from leakmatrix.matrix.cells import Cell, GitRef, LocalPath, Release
from leakmatrix.matrix.imports import PACKAGES, imported
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.model.units import format_amount, format_estimate, format_rate
from leakmatrix.reports.markdown import escape
from leakmatrix.text import fenced, web_link

BAR = 40  # characters
BARS = 12
LARGEST_INLINE = 20_000  # bytes; an issue on GitHub holds 65,536 characters
PREFIX = "$CONDA_PREFIX"
SINCE = re.compile(r"^<!-- since -->\n.*?^<!-- /since -->\n", re.M | re.S)


def bug_report(
    explanation: Explanation,
    file: Path,
    cell: Cell | None,
    commits: Mapping[str, str],
    *,
    files: Mapping[str, bytes],
    output: str | None,
    nearest: str | None,
    same_cause: str,
) -> str:
    outcome, identity = explanation.outcome, explanation.identity
    direct = _direct_packages(file, cell, identity)
    texts = {
        name: data.decode(errors="replace")
        for name, data in files.items()
        if len(data) <= LARGEST_INLINE and b"\0" not in data and name != POOLS
    }
    return render(
        "report.md.j2",
        escape=escape,
        outcome=outcome,
        headline=format_rate(outcome.findings[0]),
        rates=[format_estimate(finding) for finding in outcome.findings],
        library=next((f"{name} {version}" for name, version in direct.items()), None),
        link=web_link(outcome.link),
        versions=_versions(identity, direct, commits) | {"Environment": explanation.origin},
        packages="\n".join(f"{name} {version}" for name, version in identity.packages.items()),
        curve="\n".join(_curve(outcome)),
        where="\n".join(explanation.where()),
        effects=explanation.effects(),
        nearest=nearest,
        same_cause=same_cause,
        commands="\n".join(_commands(cell, identity, direct, commits)),
        texts=texts,
        attached=[name for name in files if name not in texts],
        output=output,
        version=__version__,
    )


def with_since(report: str, answer: str) -> str:
    """The report with a bisection's answer, in place of any earlier one."""
    section = f"<!-- since -->\n## Since when\n\n{fenced(answer)}\n<!-- /since -->\n"
    if SINCE.search(report):
        return SINCE.sub(lambda _: section, report, count=1)
    head, versions, rest = report.partition("\n## Versions\n")
    return f"{head}\n{section}{versions}{rest}"


def commits_of(environment: Environment) -> dict[str, str]:
    """For each package that is built from a repository or a working tree."""
    return {
        project_of(each.name): each.commit + " with edits" * each.edited
        for each in environment.installed
        if each.commit
    }


def _direct_packages(file: Path, cell: Cell | None, identity: Identity) -> dict[str, str]:
    """Those that the cell asks for or the scenario imports, the likeliest culprit first."""
    names = [project_of(package.name) for package in cell.packages] if cell else []
    modules = sorted(imported(file)[0], key=lambda module: (module == "numpy", module))
    names += [PACKAGES.get(module, module) for module in modules]
    names += map(project_of, cell.pip if cell else ())
    found = [name for name in map(canonicalize_name, names) if name != "leakmatrix"]
    return {name: identity.packages[name] for name in found if name in identity.packages}


def _versions(
    identity: Identity, direct: Mapping[str, str], commits: Mapping[str, str]
) -> dict[str, str]:
    built = {name: f"{direct.get(name, '')} at commit {at}".strip() for name, at in commits.items()}
    machine = {
        "Python": identity.python,
        "OpenCL platform": identity.platform,
        "OpenCL device": identity.device,
        "GPU": identity.gpu,
        "GPU driver": identity.driver,
        "User-mode driver": identity.user_driver,
    }
    return {**direct, **built, **{name: value for name, value in machine.items() if value}}


def _curve(outcome: Outcome) -> Iterator[str]:
    finding = outcome.findings[0]
    for curve in outcome.curves:
        if curve.meter == finding.meter and finding.kind == "growth":
            yield f"{'steps':>8}  {curve.meter} above the first reading"
            points = [*zip(curve.steps, curve.values, strict=True)]
            for step, value in points[:: -max(1, len(points) // BARS)][::-1]:
                bar = "#" * round(BAR * value / max(1, *curve.values))
                yield f"{step:>8,}  {format_amount(value, finding.unit):>9} {bar}"


def _commands(
    cell: Cell | None, identity: Identity, direct: Mapping[str, str], commits: Mapping[str, str]
) -> Iterator[str]:
    """From nothing to the reproducer's output, with the versions that were seen."""
    pins = {name: f"{name}=={version}" for name, version in direct.items()}
    number = identity.python.removesuffix("t")
    free_threaded = "t" * (number != identity.python)
    conda: list[str] = []
    run = shlex.join(["python", NAME])
    if cell:
        recipe = Recipe.of(cell)
        for spec in (*recipe.conda, *recipe.icd_specs):
            name = project_of(spec)
            conda.append(f"{name}={identity.packages[name]}" if name in identity.packages else spec)
            pins.pop(name, None)
        for package in cell.packages:
            name = project_of(package.name)
            match package.source:
                case GitRef(url=url, ref=ref) if not url.startswith(("file:", "/")):
                    pins[name] = f"{name} @ git+{without_passwords(url)}@{commits.get(name, ref)}"
                case GitRef() | LocalPath():
                    pins[name] = f"./{name}"
                    yield f"# ./{name} stands for the local source of {name} that was measured"
                case Release(conda=True):  # it may bring a package of another name
                    pins = {n: pin for n, pin in pins.items() if n in map(project_of, cell.pip)}
        if apt := [*cell.apt, *cell.icd.apt]:
            yield shlex.join(["apt-get", "install", *apt])
        for script in filter(None, [cell.icd.script, cell.script]):
            yield f"# the measured environment also ran the script {script.name!r}"
    if conda:
        python = f"python{'-freethreading' * bool(free_threaded)}={number}"
        yield shlex.join(
            ["conda", "create", "-y", "-n", "leak", "-c", "conda-forge", "pip", python, *conda]
        )
        yield "conda activate leak"
    else:
        release = ".".join(number.split(".")[:2])
        yield f"python{release}{free_threaded} -m venv leak && . leak/bin/activate"
    if pins:
        indexes = (
            [f"--extra-index-url={without_passwords(at)}" for at in cell.index] if cell else []
        )
        yield shlex.join(["pip", "install", *indexes, *pins.values()])
    if cell and (library := cell.icd.library_in(PREFIX)):
        yield f"mkdir -p vendors && echo {_in_prefix(library)} > vendors/only.icd"
        run = f'OCL_ICD_VENDORS="$PWD/vendors/" {run}'
    if cell:
        variables = {name: _in_prefix(text) for name, text in cell.icd.variables(PREFIX).items()}
        variables |= {name: shlex.quote(text) for name, text in cell.env.items()}
        run = " ".join([*(f"{name}={text}" for name, text in variables.items()), run])
    yield run


def _in_prefix(text: str) -> str:
    """Quoted for a shell, which still fills in the prefix."""
    return f'"{PREFIX}"'.join(part and shlex.quote(part) for part in text.split(PREFIX))
