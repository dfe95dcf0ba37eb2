import pytest

from leakmatrix.model.growth import across, allowance, growth_of, order
from leakmatrix.model.limits import over
from leakmatrix.model.meters import KIB, MIB, unit_of
from leakmatrix.model.records import Finding, Outcome

REACH = {"heap": 2, "mapped": 8, "resident": 400, "fds": 0.001, "files": 0.001}


def run(steps=20_000, reach=REACH, onset=0, **rates):
    findings = tuple(Finding(m, r, unit_of(m), r, r, onset=onset) for m, r in rates.items())
    verdict = "leak" if rates else "clean"
    return growth_of(Outcome("s", verdict, findings=findings, reach=reach, steps=steps))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (run(), run(), "alike"),
        (run(heap=65), run(), "above"),
        (run(), run(heap=65), "below"),
        (run(heap=1.2 * MIB), run(heap=MIB), "above"),
        (run(heap=MIB + 16), run(heap=MIB), "alike"),
        (run(fds=21), run(fds=20), "above"),
        (run(heap=65), run(reach={"heap": KIB}), "cannot tell"),
        (run(heap=65), run(reach={"fds": 0.001}), "cannot tell"),
        (run(steps=50), run(heap=MIB, onset=100), "cannot tell"),
        (run(), growth_of(Outcome("s", "error")), "cannot tell"),
        (run(heap=MIB, resident=MIB), run(heap=MIB), "alike"),
        (run(heap=KIB, resident=MIB), run(heap=KIB), "above"),
        (run(), run(heap=300, resident=300), "below"),
        (run(mapped=1.1 * MIB), run(heap=MIB), "alike"),
        (run(heap=MIB), run(resident=MIB, mapped=KIB), "below"),
        (run(mapped=9 * MIB), run(heap=MIB), "above"),
        (run(mapped=MIB, heap=KIB), run(mapped=MIB), "above"),
        (run(heap=KIB, fds=1), run(heap=MIB), "above"),
        (run(heap=1600, resident=2500), run(heap=1000, resident=3300), "above"),
        (run(heap=900, resident=900), run(reach={"fds": 0.001}, resident=900), "alike"),
        (run(heap=MIB + 65, blocks=2), run(heap=MIB, blocks=1), "above"),
        (run(heap=99, blocks=0.1), run(reach={"blocks": 0.15}, heap=99), "alike"),
        (run(heap=99, blocks=1), run(heap=99), "alike"),
        (run(heap=99, references=1), run(heap=99), "alike"),
        (run(heap=99, references=2), run(heap=99, references=1), "above"),
        (run(heap=99, blocks=1, resident=MIB), run(reach={}, heap=99, blocks=1), "cannot tell"),
    ],
)
def test_two_results(one, other, expected):
    assert order(one, other) == expected


def test_runs_that_differ_widen_their_interval():
    unsteady = across([run(heap=1000), run(heap=1300)])
    assert order(run(heap=1500), unsteady) == "alike"
    assert order(run(heap=1700), unsteady) == "above"


@pytest.mark.parametrize(
    ("rates", "is_over"),
    [
        ({"heap": 4 * KIB}, False),
        ({"heap": 9 * KIB}, True),
        ({"heap": 4 * KIB, "resident": 9 * KIB}, False),
        ({"mapped": 17 * KIB}, True),
        ({"heap": 4 * KIB, "references": 3}, False),
        ({"heap": 4 * KIB, "files": 1}, True),
    ],
)
def test_a_heap_budget_covers_host_memory_alone(rates, is_over):
    assert (order(run(**rates), allowance({"heap": 8 * KIB})) == "above") == is_over


@pytest.mark.parametrize(
    ("up_to", "rates", "expected"),
    [
        ({"blocks": 1}, {"heap": MIB, "blocks": 1}, []),
        ({"blocks": 1}, {"heap": 99, "blocks": 2}, ["blocks"]),
        ({"blocks": 1}, {"mapped": MIB}, ["mapped"]),
        ({"blocks": 1}, {"heap": 64, "blocks": 1, "references": 500}, ["references"]),
        ({"files": 1}, {"file-bytes": MIB}, ["file-bytes"]),
        ({"cl-objects": 1}, {"cl-objects": 1, "cl-bytes": MIB, "heap": 99}, ["heap"]),
        ({"heap": 64}, {"blocks": 1, "references": 1}, []),
    ],
)
def test_a_count_excuses_only_the_bytes_of_what_it_counted(up_to, rates, expected):
    findings = [Finding(m, r, unit_of(m), r, r) for m, r in rates.items()]
    assert [finding.meter for finding in over(findings, up_to)] == expected
