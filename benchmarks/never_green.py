"""Puts back, one at a time, each fault that could make a run green by accident.

The property test in tests/runners/test_never_green.py must fail for every one of them.
"""

import sys
import tempfile
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path

import pytest

from leakmatrix.results.plan import PlannedRun
from leakmatrix.runners import measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from runners.test_never_green import SEEDS, World, explore

under, finish, build = PlannedRun.applied_to, measure._Measurement.finish, World.build


FAULTS = {
    "a limit that was not checked is kept": (
        "leakmatrix.model.limits.unchecked",
        lambda *_: None,
    ),
    "a merge ignores where a cell ran": ("leakmatrix.results.seen.facts", lambda *_: {}),
    "a stopped run's marker is ignored": ("leakmatrix.results.inputs.disowned", lambda r, _: r),
    "a full disk leaves no marker": ("leakmatrix.commands._output._disown", lambda path: None),
    "another CI run's result counts": (
        "leakmatrix.results.plan.PlannedRun.applied_to",
        lambda plan, results: under(replace(plan, pipeline=None), results),
    ),
    "a narrowed run vouches for the cell": (
        "leakmatrix.results.plan.PlannedRun.applied_to",
        lambda plan, results: under(plan, [replace(each, narrowed="") for each in results]),
    ),
    "resuming ignores imported modules": (
        "leakmatrix.runners.measure._Measurement.finish",
        lambda self, file, imported, place: finish(self, file, (), place),
    ),
    "resuming ignores the environment": (
        "runners.test_never_green.World.build",
        lambda self, cell: replace(build(self, cell), digest=""),
    ),
}


def first_failure():
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            try:
                explore(Path(folder), [seed])
            except AssertionError:
                return seed
    return None


def main():
    missed = 0
    for name, (target, faulty) in FAULTS.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(target, faulty)
            seed = first_failure()
        missed += seed is None
        print(f"{name:42}{'MISSED' if seed is None else f'caught at seed {seed}'}", flush=True)
    wrong = first_failure() is not None
    print(f"{'no fault':42}{'FAILS' if wrong else 'passes'}")
    sys.exit(bool(missed or wrong))


if __name__ == "__main__":
    main()
