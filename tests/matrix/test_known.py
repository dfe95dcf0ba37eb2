import pytest

from leakmatrix.model import limits
from leakmatrix.model.meters import unit_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.results.known import match
from leakmatrix.results.store import Known

MIB = 1 << 20


@pytest.fixture
def judge(load_text):
    def known(entries, *outcomes, cell=0):
        matrix = load_text(f"""
            icds: [pocl-pthreads@6.0, nvidia]
            libraries: {{lib: {{scenarios: scenarios}}}}
            known-leaks: {entries}
        """)
        return match(matrix.known_leaks, matrix.cells[cell].axes, outcomes)

    return known


def leak(rates, name="loop", **more):
    """Each rate is known to within a tenth."""
    findings = [Finding(m, rate, unit_of(m), rate * 0.9, rate * 1.1) for m, rate in rates.items()]
    return Outcome(scenario=name, verdict="leak", findings=tuple(findings), **more)


@pytest.mark.parametrize(
    ("up_to", "rates", "exceeded"),
    [
        ("heap: 3 MiB", {"heap": 2 * MIB}, None),
        ("heap: 3 MiB", {"heap": 3.2 * MIB}, None),
        ("heap: 3 MiB", {"heap": 4 * MIB}, "4 MiB heap per step is over 3 MiB, its limit"),
        ("heap: 1 KB", {"heap": 1130}, "over 0.977 KiB"),
        ("heap: 1KiB", {"heap": 1130}, None),
        ("heap: 3 MiB", {"heap": MIB, "resident": 6 * MIB, "mapped": 5 * MIB}, None),
        ("heap: 3 MiB", {"heap": MIB, "mapped": 7 * MIB}, "twice the limit for host memory"),
        ("heap: 3 MiB, mapped: 1 MiB", {"mapped": 2 * MIB}, "over 1 MiB, its limit"),
        ("heap: 3 MiB", {"heap": MIB, "fds": 1}, "no limit for descriptors"),
        ("heap: 3 MiB", {"device": 1}, "no limit for device memory"),
        ("heap: 3 MiB", {"heap": MIB, "files": 1}, "no limit for files"),
        ("heap: 3 MiB", {"heap": MIB, "file-bytes": MIB}, "no limit for files"),
        ("fds: 3", {"fds": 1, "references": 1}, "no limit for references"),
        ("heap: 3 MiB", {"heap": MIB, "pool": MIB}, "no limit for device memory"),
        ("device: 3 MiB", {"device": MIB, "cuda-objects": 3}, "no limit for CUDA objects"),
        ("fds: 1", {"fds": 1, "threads": 1}, "no limit for threads"),
        ("cl-objects: 10", {"cl-objects": 9, "cl-bytes": MIB}, None),
        ("cl-objects: 10", {"cl-objects": 12}, "over 10"),
        ("heap: 0", {"heap": 16}, "over 0 B"),
    ],
)
def test_limits(judge, up_to, rates, exceeded):
    known = judge(f"{{scenario: loop, up-to: {{{up_to}}}}}", leak(rates))["loop"]
    assert known.exceeded is None if exceeded is None else exceeded in known.exceeded


def test_memory_that_waits_for_the_collector_has_the_same_limit(judge):
    finding = Finding("cl-bytes", MIB, "bytes", MIB, MIB, kind="uncollected", peak=244 * MIB)
    outcome = Outcome(scenario="loop", verdict="leak", findings=(finding,))
    assert judge("{scenario: loop, up-to: {cl-bytes: 1 KiB}}", outcome)["loop"].exceeded
    assert not judge("{scenario: loop, up-to: {cl-bytes: 2 MiB}}", outcome)["loop"].exceeded


def test_an_entry_covers_its_own_scenario_and_cells_at_any_size(judge):
    entry = "{scenario: loop, icd: pocl-pthreads, link: 'https://example.org/1'}"
    outcomes = leak({"device": 1e9}), leak({"heap": 1}, "loop2")
    assert judge(entry, *outcomes) == {"loop": Known(link="https://example.org/1", up_to={})}
    assert judge(entry, *outcomes, cell=1) == {}


def test_a_leak_that_has_stopped_is_matched_but_never_a_control(judge):
    control = leak({"heap": 1}, "loop[once]", control_of="loop")
    assert judge("{library: lib}", Outcome("loop", "clean"), control) == {"loop": Known(up_to={})}


def test_one_entry_that_covers_the_leak_is_enough(judge):
    entries = "[{scenario: 'l*', up-to: {heap: 1}}, {scenario: loop, up-to: {heap: 100}}]"
    assert judge(entries, leak({"heap": 50})) == {"loop": Known(up_to={"heap": 100})}
    assert "over 1 B" in judge(entries, leak({"heap": 500}))["loop"].exceeded


TENSOR = {"device": 1.1 * MIB, "mapped": 1.1 * MIB, "heap": 4096}


@pytest.mark.parametrize(
    ("up_to", "rates", "kept"),
    [
        (TENSOR, {"pool": MIB}, True),
        (TENSOR, {"pool": MIB, "cuda-bytes": MIB, "device": MIB, "heap": 900}, True),
        (TENSOR, {"pool": 32 * MIB, "heap": 900}, False),
        (TENSOR, {"cuda-bytes": 32 * MIB, "device": MIB}, False),
        ({"heap": 1024, "mapped": 2048 * MIB}, {"pool": 32 * MIB, "mapped": 2000 * MIB}, False),
        ({"device": 1024, "heap": 3 * MIB}, {"pool": 2 * MIB, "heap": 2 * MIB}, False),
        ({"pool": 3 * MIB}, {"pool": 2 * MIB, "device": 2 * MIB}, True),
        ({"pool": 3 * MIB}, {"pool": 2 * MIB, "device": 200 * MIB}, False),
        ({"cuda-bytes": MIB}, {"device": 200 * MIB}, False),
        ({"device": 70 * MIB, "pool": 1024}, {"pool": MIB, "device": MIB}, False),
        ({"fds": 1}, {"fds": 1, "pool": MIB}, False),
        ({}, {"pool": 1e12}, True),
    ],
)
def test_another_meter_may_show_the_same_leak_but_no_larger_one(up_to, rates, kept):
    assert (limits.excess(leak(rates).findings, up_to) is None) == kept
