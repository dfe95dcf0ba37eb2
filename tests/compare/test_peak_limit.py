"""The gate on peaks. The stand-in for `measure` reads each peak off the library's source."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from compare import library
from compare.library import SOURCE, commit
from compare.test_compare import NO_BUILD, Reader, reader, run, top  # noqa: F401
from compare.test_difference import OLD, clean, expected, quick
from trees import write

from leakmatrix.compare.peaks import next_peak_side
from leakmatrix.model.meters import MIB

LIMIT = {"matrix.yaml": "peak-limit: 10%\n" + library.MATRIX}


def needs(step, held=20, lost=0):
    return {SOURCE: library.source(old=lost, other=0) + f"# {held} held, {step} on top\n"}


@pytest.fixture
def gate(top, reader, monkeypatch):  # noqa: F811
    def outcome(self, file, code, size, factor, base, options):
        found = plain(self, file, code, size, 1, base, options)
        if file.stem != "old" or not factor:
            return replace(found, peaks={"heap": MIB} if factor else {})
        held, step = (int(n) * MIB for n in re.search(r"(\d+) held, (\d+)", code).groups())
        step = int(factor * step * file.read_text().count("tiny.old"))
        return replace(
            found, peaks={"heap": held + step}, held={"heap": held}, on_top={"heap": step}
        )

    def gate(before, after, noise=()):
        commit(top, before)
        write(top, after)
        reader.noise = list(noise)
        return run()

    plain = Reader.outcome
    monkeypatch.setattr(Reader, "outcome", outcome)
    return gate


RISE = "heap peak rose from 8 MiB to 10 MiB (+25%)"
CASES = {
    "a step needs more": (LIMIT | needs(8), needs(10), 1, RISE),
    "the import holds more": (LIMIT | needs(8), needs(8, held=84), 1, "from 28 MiB to 92 MiB"),
    "beside an old leak": (LIMIT | needs(8, lost=99), needs(10, lost=99), 1, RISE),
    "with no limit": (needs(8), needs(10), 0, RISE),
    "within the limit": (
        {"matrix.yaml": "peak-limit: 50 %\n" + library.MATRIX} | needs(8),
        needs(10),
        0,
        "the peak rose in 1 scenario",
    ),
    "a fall": (LIMIT | needs(10), needs(8), 0, "Smaller peaks"),
    "the scenario does more": (
        LIMIT | needs(8),
        {"scenarios/old.py": library.scenario("old") * 2},
        0,
        "from 28 MiB to 36 MiB",
    ),
    "a leak is fixed": (LIMIT | needs(8, lost=99), needs(8, held=50), 0, "peak was not compared"),
    "the base does not build": (LIMIT | NO_BUILD, needs(8), 3, "no peak to hold to the limit"),
}


@pytest.mark.parametrize(("before", "after", "code", "words"), CASES.values(), ids=CASES)
def test_the_gate(gate, before, after, code, words):
    found, comment = gate(before, after)
    assert (found, words in comment.replace("\\", "")) == (code, True), comment


def test_a_rise_is_confirmed_on_both_sides_and_fails_the_report(gate, reader):  # noqa: F811
    _, comment = gate(LIMIT | needs(8), needs(10))
    assert comment.startswith("## ▲ This change needs more memory")
    assert reader.calls[2:] == [("branch", "full"), ("base", "full")]
    rows = json.loads(Path("reports/compare/table.json").read_text())["results"]
    assert {row["scenario"]: row["status"] for row in rows} == {"old": "failed", "other": "clean"}


@pytest.mark.parametrize("noise", [(2, 1), (1, 0.5), (2, 1, 2, 2)])
def test_a_rise_that_does_not_repeat_passes(gate, noise):
    assert gate(LIMIT | needs(8), {}, noise)[0] == 0


def test_a_rise_that_cannot_be_confirmed_is_no_pass(gate):
    code, comment = gate(LIMIT | needs(8), needs(10), [1, 1, 1, *[0] * 9])
    assert (code, "no peak to confirm it" in comment) == (3, True)


def test_a_rise_is_not_left_uncompared_while_the_bases_leak_may_be_a_cache():
    branch, base = replace(clean(), peaks={"heap": 99 * MIB}), replace(OLD, peaks={"heap": MIB})
    sides = [next_peak_side([branch], [look], 0.1) for look in (quick(base), expected(base), base)]
    assert sides == ["base", "base", None]
