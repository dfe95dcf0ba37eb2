"""`leakmatrix check`: judge one scenario file, script, notebook or test in an existing environment.

It must start quickly, so what only some calls need is imported where it is used.
"""

import argparse
import math
import sys
import threading
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from leakmatrix import console
from leakmatrix.errors import ExitCode, LeakmatrixError, UsageError
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import format_bytes
from leakmatrix.probe.sources.recognition import is_notebook
from leakmatrix.reports.outcome import describe
from leakmatrix.reports.table_json import result_row
from leakmatrix.results.status import exit_code
from leakmatrix.runners.capacity import local_capacity
from leakmatrix.runners.probing import in_environment
from leakmatrix.runners.spread import spread
from leakmatrix.runners.watchdog import Broken
from leakmatrix.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a scenario file, a script, a notebook, one pytest test as FILE::TEST, or all of a "
        "file's as FILE::",
    )
    add("--scenario", metavar="NAME", help="judge only this one of the file's, and its controls")
    add(
        "--python",
        metavar="EXE",
        help="the environment's interpreter (default: the one that runs leakmatrix, or one that "
        "is built if that lacks what the file's PEP 723 header or --with asks for)",
    )
    add("--with", action="append", metavar="SPEC", help="a Python requirement; may be repeated")
    add("--quick", action="store_true", help="take fewer steps; a late leak can be missed")
    add(
        "--must-see",
        metavar="SIZE",
        help="the smallest leak per step that `clean` must rule out "
        f"(default: {format_bytes(Job.must_see)})",
    )
    add(
        "--timeout",
        type=float,
        default=Job.timeout,
        metavar="SECONDS",
        help="the limit for one scenario (default: %(default)s)",
    )
    add(
        "--memory",
        metavar="SIZE",
        help=f"the limit for one scenario (default: {format_bytes(Job.memory)})",
    )
    add("--json", action="store_true", help="print a list of results as JSON")


def run(args: argparse.Namespace) -> ExitCode:
    job = _job(args)
    python = interpreter(Path(job.files[0]), args.python, getattr(args, "with") or [])
    place = in_environment(python, console.say)
    idle = threading.Semaphore(local_capacity().probes(job.memory) - 1)
    outcomes: dict[str, Outcome] = {}
    errors: defaultdict[str, list[str]] = defaultdict(list)  # the scenarios, by their reason
    with closing(place.launcher):
        try:
            for record in spread(place, job, _blame, idle):
                if record.started and sys.stderr.isatty():
                    console.say(f"measuring {record.started}")
                if outcome := record.outcome:
                    outcomes[outcome.scenario] = outcome
                    if outcome.verdict == "error" and not console.verbose:
                        errors[outcome.reason].append(outcome.scenario)
                    is_repeat = outcome.scenario in errors.get(outcome.reason, [])[1:]
                    if not (args.json or is_repeat):
                        console.answer(describe(outcome, outcomes.get(outcome.control_of or "")))
        except LeakmatrixError as error:
            if isinstance(error, Broken) and error.log:
                console.show_log("the probe's log ends:", error.log)
            raise LeakmatrixError(f"{error}; is {python} a Python of 3.9 or later?") from error
    if args.json:
        console.answer_json([result_row(outcome) for outcome in outcomes.values()])
    else:
        for first, *others in (names for names in errors.values() if names[1:]):
            console.answer(f"{listed(others)}: the same error as {first}")
    return exit_code(outcomes.values())


def interpreter(file: Path, python: str | None, requirements: list[str]) -> str:
    """The one that `--python` names is taken as it is, whatever the file asks for."""
    if python and requirements:
        raise UsageError("--with builds an environment and --python names one: give one of them")
    asks = requirements or is_notebook(file) or b"# /// script" in file.read_bytes()
    if python or not asks:
        return python or sys.executable
    from leakmatrix.commands._script import python_for

    return python_for(file, requirements)


def _job(args: argparse.Namespace) -> Job:
    name, is_test, test = (
        (args.file, "", "") if Path(args.file).exists() else args.file.partition("::")
    )
    if not (file := Path(name)).is_file():
        problem = "is a folder: name one file" if file.is_dir() else "does not exist"
        raise UsageError(f"{file} {problem}")
    if not 0 < args.timeout < math.inf:
        raise UsageError(f"--timeout must be a positive number of seconds, not {args.timeout}")
    path = str(file.absolute())
    return Job(
        files=(path,),
        tests={path: (test,)} if is_test else {},
        scenario=args.scenario,
        quick=args.quick,
        timeout=args.timeout,
        memory=int(_size(args, "memory")),
        must_see=_size(args, "must_see"),
    )


def _size(args: argparse.Namespace, name: str) -> float:
    """An option that is read as the matrix's key of the same name is."""
    if (text := getattr(args, name)) is None:
        return float(getattr(Job, name))
    from leakmatrix.matrix import values

    try:
        return float(getattr(values, name)(text))
    except UsageError as error:
        raise UsageError(f"--{name.replace('_', '-')}: {error}") from error


def _blame(scenario: str, error: Exception) -> Outcome:
    log = error.log if isinstance(error, Broken) else ""
    return Outcome(scenario, "error", reason=str(error), log=log)
