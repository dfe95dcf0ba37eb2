"""A program's outcome, from scripted processes."""

import os
from types import SimpleNamespace

import pytest

from leakmatrix.probe.program.conclusion import conclude
from leakmatrix.probe.program.ending import Ending
from leakmatrix.probe.program.processes import Watched
from leakmatrix.probe.verdict.timeline import Sample, Timeline

MIB = 1 << 20
KILLED = Ending("the program was killed", is_out_of_memory=True)


def process(name, start, stop, rate=0, *, is_over=True):
    watched = Watched(os.getpid(), 0, None, 0)
    watched.timeline = Timeline(name, start + 1, is_over=is_over)
    for time in (start + (stop - start) * at / 100 for at in range(101)):
        watched.timeline.track.add(Sample(time, {"heap": int(MIB + rate * (time - start))}))
    return watched


def outcome(*stages, ending=None):
    watcher = SimpleNamespace(
        living={1: process("job.sh", 0, 100)},
        ended=stages,
        whole=Timeline("all"),
        age=100,
        peaks={},
        is_unlisted=lambda: False,
    )
    return conclude("job.sh", watcher, ending or Ending(), MIB)


def test_a_stage_that_grew_and_ended_is_only_told_of():
    found = outcome(process("prepare", 0, 10, MIB))
    assert found.verdict == "clean"
    assert found.notes == ("heap grew by 1 MiB a second in prepare (pid 1) until it ended",)


@pytest.mark.parametrize(("rate", "verdict"), [(MIB, "inconclusive"), (0, "clean")])
def test_a_stage_that_has_only_begun_rules_out_clean_while_it_grows(rate, verdict):
    assert outcome(process("train", 90, 100, rate, is_over=False)).verdict == verdict


def test_a_command_that_is_run_again_and_again_may_grow():
    runs = (process("convert", at, at + 10, MIB, is_over=at < 90) for at in (70, 80, 90))
    found = outcome(*runs)
    assert (found.verdict, found.notes) == ("clean", ())


def test_the_stage_that_ran_out_of_memory_is_judged_however_brief():
    found = outcome(process("prepare", 0, 10, MIB), process("train", 90, 100, MIB), ending=KILLED)
    assert [finding.process for finding in found.findings] == ["train (pid 91)"]
    assert "because it leaked" in found.reason
