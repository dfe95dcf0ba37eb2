"""Writes the reproducer and the bug report of one cause, and tells of them."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from leakmatrix.bisect import answers
from leakmatrix.explain.bug_report import bug_report, with_since
from leakmatrix.explain.explanation import COLLECTOR, Explanation
from leakmatrix.explain.reproducer import NAME, POOLS, Reproducer
from leakmatrix.explain.shown import shown_name
from leakmatrix.matrix.cells import Cell
from leakmatrix.reports.outcome import describe
from leakmatrix.results import ownership
from leakmatrix.runners.probing import Place
from leakmatrix.text import listed, printable

REPORT = "report.md"
LONGEST_NAME = 100  # characters of a folder's; a test's id may be longer than a file system takes


def default_folder(scenario: str) -> Path:
    """A test's cases are told apart by four digits, which do not give their parameters away."""
    name = re.sub(r"[^\w-]+", "-", shown_name(scenario))[:LONGEST_NAME]
    if shown_name(scenario) != scenario:
        name += hashlib.sha256(scenario.encode(errors="replace")).hexdigest()[:4]
    return Path("reports", "explain", name)


def check_folder(out: Path) -> None:
    ownership.check([out / REPORT, out / NAME])


def write_up(
    place: Place,
    cell: Cell | None,
    same_cause: Sequence[Explanation],
    nearest: str,
    out: Path,
    *,
    is_test: bool,
) -> str:
    """The first of `same_cause` stands for all. Gives what the terminal should show."""
    first, *rest = same_cause
    file, others = Path(first.outcome.file), listed([each.shown.scenario for each in rest], 20)
    parts = [
        (f"{cell.axes.id}: " if cell else "") + describe(first.shown, None),
        "\n".join(f"{n} is built from commit {first.built_from(n)}." for n in first.commits),
        others and f"These share its site, and so its cause: {others}",
        "\n".join(first.where()).strip(),
        "\n".join(f"Control {effect}" for effect in first.effects()),
        nearest,
    ]
    files: dict[str, str] = {}
    if first.deferred:
        parts.append(
            f"The free is only deferred: the memory is given back by {first.deferred}, so no bug "
            "report was written.\n"
            + (
                "Break the cycle, or free it explicitly."
                + f" {out / NAME} shows the peak." * (first.outcome.file not in place.job.suites)
                if first.deferred == COLLECTOR
                else "To do that before each reading, give the scenario a leakmatrix.drain()."
            )
        )
    if first.deferred in (None, COLLECTOR):
        reproducer = None  # a native test is its own
        if first.outcome.file not in place.job.suites:
            place.status("trying the reproducer")
            reproducer = Reproducer.tried(place, first, is_test=is_test)
            files |= reproducer.files
        if not first.deferred:
            files[REPORT] = printable(bug_report(first, cell, reproducer, nearest, others))
            if since := answers.recall(file, first.outcome.scenario):
                files[REPORT] = with_since(files[REPORT], printable(since))
                parts.append(since)
            also = f", and the reproducer {out / NAME}" if reproducer else ""
            parts.append(f"The bug report is {out / REPORT}{also}")
        parts.append(_advice(reproducer, "" if is_test else file.name) if reproducer else "")
    ownership.write({out / name: text.encode() for name, text in files.items()})
    ownership.remove(out / name for name in {REPORT, NAME, POOLS} - files.keys())  # now outdated
    return "\n\n".join(filter(None, parts))


def _advice(reproducer: Reproducer, source: str) -> str:
    failed = "It failed when it was tried." * (reproducer.output == "")
    holds = source and f"The reproducer holds the source of {source}."
    where = " beside it" if reproducer.output is None else ", which it finds within this project"
    needs = listed(reproducer.needs, 20)
    needs = needs and (
        f"It needs {needs}{where}. Check for secrets before you send any of that with it."
    )
    return " ".join(filter(None, [holds, needs, failed]))


def add_since(out: Path, since: str) -> bool:
    """Put a bisection's answer into our bug report in this folder, if there is one."""
    if not ((path := out / REPORT).is_file() and ownership.is_ours(path)):
        return False
    report = ownership.body(path).decode()
    ownership.write({path: with_since(report, printable(since)).encode()})
    return True
