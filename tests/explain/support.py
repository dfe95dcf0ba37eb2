"""Explanations that need no verdict first."""

import platform
import subprocess
import sys

from leakmatrix.commands._target import Target
from leakmatrix.explain.explanation import Explanation, explain
from leakmatrix.explain.write_up import write_up
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.runners.probing import Judged, in_environment

FDS = Finding("fds", 1, "count", 1, 1)
IDENTITY = Identity(python=platform.python_version())


def leak_of(file, scenario="loop", *findings, steps=100, **fields):
    return Outcome(scenario, "leak", str(file), steps=steps, findings=findings or (FDS,), **fields)


def explained(leak, **fields):
    environment = in_environment(sys.executable).environment
    return Explanation(outcome=leak, environment=environment, **{"identity": IDENTITY, **fields})


def explain_known(file, scenario, *findings, **fields):
    """As the command does once it has the verdict. Gives what the terminal shows."""
    said = []
    place, is_test = in_environment(sys.executable, said.append), "::" in scenario
    job = Target(file=file, name=None, is_test=is_test).job(place.job)
    leak = leak_of(file, scenario, *findings, **fields)
    found = explain(place, job, Judged(identity=IDENTITY, outcomes=(leak,)), leak, False)
    text = write_up(place, None, [found], "", file.parent / "out", is_test=is_test)
    return "\n".join([*said, text])


def growth(folder, meter, *arguments, **variables):
    """A meter's growth a step, by a reproducer that can import nothing but the standard library."""
    command = [sys.executable, "-S", "reproduce.py", *arguments]
    printed = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    _, names, *_, last = printed.replace(",", "").splitlines()
    row = dict(zip(names.split(), map(int, last.split()), strict=True))
    return row[meter] / row["steps"]
