from dataclasses import replace

import pytest

from leakmatrix.model.growth import peak_changes, peak_order
from leakmatrix.model.meters import MIB
from leakmatrix.model.peaks import format_change, format_peak
from leakmatrix.model.records import Finding, Outcome


def run(held, step, start=0, verdict="clean", **others):
    peaks = {"heap": max(start, held + step), **others}
    return Outcome(
        "s",
        verdict,
        findings=(Finding("heap", 9, "bytes", 8, 10),) * (verdict == "leak"),
        reach={"heap": 1, "pool": 0},
        peaks={meter: int(size * MIB) for meter, size in peaks.items()},
        held={"heap": int(held * MIB)},
        on_top={"heap": int(step * MIB)},
    )


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (run(500, 8), run(500, 10), "above"),  # large imports hide nothing
        (run(500, 8), run(500, 9), "above"),
        (run(500, 8), run(500, 8.7), "alike"),
        (run(500, 10), run(500, 8), "below"),
        (run(20, 8), run(84, 8), "above"),
        (run(20, 8, start=200), run(20, 10, start=200), "above"),  # nor does their spike
        (run(20, 8, start=200), run(20, 8, start=300), "above"),
        (run(20, 1, start=27), run(20, 1, start=35), "alike"),  # a longer file to compile
        (run(2, 0.01), run(2, 0.5), "alike"),  # a tiny rise is none
        (run(28, 0), run(20, 8), "alike"),  # the same buffer, made in each step
        (run(9, 1, resident=30), run(9, 1, resident=40), "alike"),
        (run(9, 1, resident=30), run(9, 1, resident=94), "above"),
        (run(9, 1), run(9, 1, pool=64), "above"),  # a pool that was not in use
        (run(9, 1), run(9, 1, device=64), "cannot tell"),  # a card that was not read
        (run(9, 8, verdict="leak"), run(9, 10, verdict="leak"), "above"),
        (run(9, 8), run(9, 10, verdict="leak"), "above"),
        (run(9, 8, verdict="leak"), run(50, 8), "cannot tell"),  # its cache was not yet full
        (Outcome("s", "clean", reach={"heap": 1}), run(9, 8), "cannot tell"),
        (run(9, 8), replace(run(9, 8), verdict="error"), "cannot tell"),
    ],
)
def test_the_order_of_two_peaks(before, after, expected):
    assert peak_order([after], [before]) == expected


def test_a_leaking_programs_peak_is_not_compared():
    findings = (Finding("heap", 9, "bytes", 8, 10, per_second=9),)
    small, large = (replace(run(size, 0, verdict="leak"), findings=findings) for size in (9, 90))
    assert peak_order([large], [small]) == "cannot tell"


def test_a_limit_moves_what_counts():
    assert peak_order([run(0, 106)], [run(0, 100)]) == "alike"
    assert peak_order([run(0, 106)], [run(0, 100)], 0.05) == "above"
    assert peak_order([run(0, 140)], [run(0, 100)], 0.5) == "alike"


def test_a_rise_must_show_in_every_run():
    assert peak_order([run(9, 10), run(9, 8)], [run(9, 8)]) == "alike"
    assert peak_order([run(9, 10)], [run(9, 8), run(9, 10)]) == "alike"


def test_the_words():
    (change,) = peak_changes([run(500, 10)], [run(500, 8)])
    assert format_change(change) == "a step's heap peak rose from 8 MiB to 10 MiB (+25%)"
    usual, spiked = (format_peak(run(12, 8, start), "heap") for start in (0, 90))
    assert usual == "20 MiB heap: 12 MiB held, and a step needs 8 MiB on top"
    assert spiked.startswith("90 MiB heap during the start: 12 MiB held")
    sampled = replace(run(1, 1, device=64), sampled=("device",))
    assert format_peak(sampled, "device") == "at least 64 MiB device"
