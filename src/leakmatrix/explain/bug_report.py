"""An explanation as a report for the library's maintainers."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from leakmatrix import __version__
from leakmatrix.explain.causes import library_of
from leakmatrix.explain.explanation import Explanation
from leakmatrix.explain.render import render
from leakmatrix.explain.reproducer import NAME, Reproducer
from leakmatrix.explain.setup_commands import setup_commands
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.imports import imported
from leakmatrix.matrix.values import project_of
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import format_amount, format_estimate, format_rate
from leakmatrix.reports.markdown import escape
from leakmatrix.text import fenced, web_link

BAR = 40  # characters
BARS = 12
LARGEST_INLINE = 20_000  # characters; an issue on GitHub holds 65,536
SINCE = re.compile(r"^<!-- since -->\n.*?^<!-- /since -->\n", re.M | re.S)


def bug_report(
    explanation: Explanation,
    cell: Cell | None,
    reproducer: Reproducer | None,
    nearest: str,
    others: str,
) -> str:
    """`others` are the scenarios with the same cause. A suite's test has no reproducer."""
    leak, identity = explanation.shown, explanation.identity
    tested = [project_of(package.name) for package in cell.packages] if cell else []
    library = library_of(explanation) or next(iter(tested), None)
    modules = sorted(imported(Path(explanation.outcome.file))[0]) if reproducer else []
    names = [*filter(None, [library]), *tested]
    names += [name for module in modules for name in explanation.providers(module)]
    names += [project_of(str(each)) for each in cell.pip] if cell else []
    versions = {
        name: f"{identity.packages.get(name, '')}{commit and f' at commit {commit}'}".strip()
        for name in (*names, *explanation.commits)
        if (commit := explanation.built_from(name)) or name in identity.packages
    }
    script = reproducer.files[NAME] if reproducer else ""
    rerun = ["leakmatrix", "run", f"--only=cell={cell and cell.axes.id}"]
    commands = [shlex.join([*rerun, f"--only=scenario={leak.scenario}"])]
    machine = {
        "Python": identity.python,
        "OpenCL platform": identity.platform,
        "OpenCL device": identity.device,
        "GPU": identity.gpu,
        "GPU driver": identity.driver,
        "User-mode driver": identity.user_driver,
        "Variant": cell.axes.variant if cell else None,
        "Environment": explanation.environment.origin,
    }
    return render(
        "report.md.j2",
        escape=escape,
        outcome=leak,
        headline=format_rate(leak.findings[0]),
        rates=[format_estimate(finding) for finding in leak.findings],
        library=library and f"{library} {identity.packages.get(library, '')}".strip(),
        link=web_link(leak.link),
        versions=versions | {name: value for name, value in machine.items() if value},
        packages="\n".join(f"{name} {version}" for name, version in identity.packages.items()),
        curve="\n".join(_curve(leak)),
        where="\n".join(explanation.where()),
        effects=[*explanation.effects()],
        nearest=nearest,
        same_cause=others,
        commands="\n".join(setup_commands(explanation, cell, versions) if reproducer else commands),
        script=script if len(script) <= LARGEST_INLINE else None,
        reproducer=reproducer,
        version=__version__,
    )


def with_since(report: str, answer: str) -> str:
    """The report with a bisection's answer, in place of any earlier one."""
    section = f"<!-- since -->\n## Since when\n\n{fenced(answer)}\n<!-- /since -->\n"
    if SINCE.search(report):
        return SINCE.sub(lambda _: section, report, count=1)
    head, versions, rest = report.partition("\n## Versions\n")
    return f"{head}\n{section}{versions}{rest}"


def _curve(outcome: Outcome) -> Iterator[str]:
    finding = outcome.findings[0]
    for curve in outcome.curves:
        if curve.meter == finding.meter and finding.kind == "growth":
            yield f"{'steps':>8}  {curve.meter} above the first reading"
            points = [*zip(curve.steps, curve.values, strict=True)]
            for step, value in points[:: -max(1, len(points) // BARS)][::-1]:
                bar = "#" * round(BAR * value / max(1, *curve.values))
                yield f"{step:>8,}  {format_amount(value, finding.unit):>9} {bar}"
