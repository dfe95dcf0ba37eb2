from dataclasses import replace

import pytest

from leakmatrix.compare.difference import difference, expects_small, next_side
from leakmatrix.model.meters import METERS, MIB, unit_of
from leakmatrix.model.records import Finding, Outcome


def leak(spread=0.01, steps=20_000, **rates):
    findings = tuple(
        Finding(meter := name.replace("_", "-"), r, unit_of(meter), r - r * spread, r + r * spread)
        for name, r in rates.items()
    )
    reach = {meter: 2 * row.floor.total / steps for meter, row in METERS.items()}
    return Outcome("loop", "leak", findings=findings, steps=steps, reach=reach)


def clean(**reach):
    return Outcome("loop", "clean", reach={"heap": 2} | reach, steps=20_000)


def quick(outcome):
    return replace(outcome, quick=True)


def expected(outcome):
    return replace(outcome, expected=True)


def garbage(rate):
    return replace(
        leak(heap=rate), findings=(replace(leak(heap=rate).findings[0], kind="uncollected"),)
    )


ERROR, SKIPPED = Outcome("loop", "error", reason="broke"), Outcome("loop", "skipped")
CASES = {
    "a leak on a clean base": (leak(heap=100), [clean()], "new"),
    "a scenario that the base lacks": (leak(heap=100), [], "new"),
    "one that the base skips": (leak(heap=100), [SKIPPED], "new"),
    "the same blocks, whose bytes one run was too short to see": (
        leak(steps=120, blocks=1),
        [leak(heap=32, blocks=1)],
        "same",
    ),
    "the same blocks, in a run whose noise could hide far more bytes": (
        replace(leak(steps=120, blocks=1), reach={"heap": 3000}),
        [leak(heap=300, blocks=1)],
        "unsure",
    ),
    "the same blocks, and more bytes than the base could hide": (
        leak(heap=900, blocks=1),
        [leak(blocks=1)],
        "new",
    ),
    "bytes that the base could hide, in place of its blocks": (
        leak(heap=32),
        [leak(steps=120, blocks=1)],
        "unsure",
    ),
    "the same rate": (leak(heap=100), [leak(heap=100)], "same"),
    "tight intervals a little apart": (leak(0, heap=115), [leak(0, heap=100)], "worse"),
    "wide intervals that overlap": (leak(0.5, heap=200), [leak(0.5, heap=100)], "same"),
    "half as much again": (leak(heap=150), [leak(heap=100)], "worse"),
    "above one look at the base only": (leak(heap=150), [leak(heap=100), leak(heap=140)], "same"),
    "one more object beside ten": (leak(0, cl_objects=11), [leak(0, cl_objects=10)], "worse"),
    "worse on its second meter": (leak(fds=1, heap=900), [leak(fds=1, heap=100)], "worse"),
    "so much worse that a coarse meter shows it too": (
        leak(heap=14_000, resident=14_000),
        [leak(heap=140)],
        "worse",
    ),
    "smaller, and a new meter": (leak(heap=10, fds=1), [leak(heap=1000)], "new"),
    "mappings beside a larger heap": (leak(heap=MIB, mapped=4096), [leak(heap=MIB)], "new"),
    "resident memory repeats the heap": (leak(heap=900, resident=990), [leak(heap=900)], "same"),
    "or is far more": (leak(heap=900, resident=9000), [leak(heap=900)], "new"),
    "it grows where it is alone": (leak(resident=9000), [leak(resident=5000)], "worse"),
    "it was all that the base showed": (
        leak(heap=900, resident=900),
        [replace(leak(resident=900), reach={})],
        "same",
    ),
    "the heap moved to mappings": (leak(mapped=MIB), [leak(heap=MIB)], "same"),
    "and grew": (leak(mapped=9 * MIB), [leak(heap=MIB)], "new"),
    "the card's steps show a pool's leak": (
        leak(pool=4096, device=4096),
        [leak(steps=500, pool=4096)],
        "same",
    ),
    "garbage turned into growth": (leak(heap=MIB), [garbage(MIB)], "new"),
    "garbage varies": (garbage(1.5 * MIB), [garbage(MIB)], "same"),
    "below a quick base's reach": (leak(heap=100), [quick(clean(heap=500))], "unsure"),
    "which a full look settles": (leak(heap=100), [quick(clean(heap=500)), clean()], "new"),
    "either way": (leak(heap=100), [quick(clean(heap=500)), leak(heap=100)], "same"),
    "a quick leak that was a warm-up": (leak(heap=100), [quick(leak(heap=900)), clean()], "new"),
    "a blind base": (leak(fds=1), [replace(leak(heap=9), reach={})], "unsure"),
    "a base that fails": (leak(heap=100), [ERROR], "unsure"),
    "a base that was repaired": (clean(), [ERROR], "clean"),
    "a branch that fails": (ERROR, [ERROR], "unmeasured"),
    "a fix": (clean(), [leak(heap=100)], "fixed"),
    "a look too short to show it": (clean(heap=500, blocks=0.5), [leak(heap=100)], "clean"),
    "a smaller leak": (leak(heap=10), [leak(heap=100)], "smaller"),
    "a skip is no fix": (SKIPPED, [leak(heap=100)], "unmeasured"),
    "a skip may hide a new leak": (SKIPPED, [clean()], "unmeasured"),
    "a clean that could hide one object": (clean(heap=500, blocks=2), [clean()], "unmeasured"),
    "or that has no count of them": (clean(heap=500), [clean()], "unmeasured"),
    "an old leak, and then a crash": (
        replace(leak(heap=100), reason="was killed"),
        [leak(heap=100)],
        "unmeasured",
    ),
    "a skip on both sides is not clean": (SKIPPED, [SKIPPED], "skipped"),
}


@pytest.mark.parametrize(("branch", "base", "kind"), CASES.values(), ids=CASES)
def test_kinds(branch, base, kind):
    assert difference([branch], base).kind == kind


def test_the_meter_that_got_worse_is_the_one_named():
    found = difference([leak(heap=1000, fds=2)], [leak(heap=1000, fds=1)])
    assert (found.branch, found.base) == ("2 fds per step", "1 fds per step")


OLD, MORE = leak(heap=100, blocks=1), leak(heap=200, blocks=2)
LARGE = leak(heap=16_000, blocks=1)
NEXT = {
    "a quick clean stands": ([quick(clean())], [quick(OLD)], None),
    "unless it could hide one object": ([quick(clean(heap=500))], [clean()], "branch"),
    "a quick leak only suspects": ([quick(OLD)], [quick(clean())], "branch"),
    "on the base too": ([quick(OLD)], [quick(OLD)], "base"),
    "the base's was a cache": ([quick(OLD)], [quick(OLD), clean()], "branch"),
    "the base's was real": ([quick(OLD)], [quick(OLD), OLD], None),
    "and the quick rate could hide one object": (
        [quick(leak(1, heap=99, blocks=1.5))],
        [OLD],
        "branch",
    ),
    "a small one is not followed past caches": ([quick(OLD)], [quick(OLD), expected(OLD)], None),
    "a large one is": ([quick(LARGE)], [expected(LARGE)], "base"),
    "and so is one that has shrunk": ([quick(OLD)], [expected(MORE)], "base"),
    "one that has grown gets a full look": ([quick(MORE)], [expected(OLD)], "branch"),
    "which may clear it": ([quick(MORE), expected(OLD)], [expected(OLD)], None),
    "or else it is confirmed": ([expected(MORE)], [expected(OLD)], "branch"),
    "and then the base's is too": ([expected(MORE), OLD], [expected(OLD)], "base"),
    "an unconfirmed leak fails nothing": ([expected(OLD)], [clean(), clean()], "branch"),
    "nor in a new scenario": ([expected(OLD)], [], "branch"),
    "a clean base is measured twice": ([OLD], [clean()], "base"),
    "which is enough": ([OLD], [clean(), clean()], None),
    "two rates need their spread": ([MORE] * 2, [OLD] * 3, "branch"),
    "from three runs each": ([MORE] * 3, [OLD] * 3, None),
    "a base that keeps failing": ([OLD], [ERROR, ERROR], None),
}


@pytest.mark.parametrize(("branch", "base", "side"), NEXT.values(), ids=NEXT)
def test_which_side_is_looked_at_again(branch, base, side):
    assert next_side(branch, base) == side


def test_only_a_small_leak_that_the_base_has_too_is_spared_its_confirmation():
    assert expects_small([quick(MORE)], [quick(OLD)])
    assert not expects_small([quick(MORE)], [quick(clean())])
    assert not expects_small([quick(MORE), expected(MORE)], [OLD])
    assert not expects_small([quick(LARGE)], [LARGE])
    assert not expects_small([quick(leak(fds=1))], [leak(fds=1)])


def test_a_cache_that_fills_in_the_unconfirmed_runs_hides_no_leak():
    filling = expected(leak(heap=900, blocks=9))
    assert difference([filling, OLD], [filling, clean(blocks=0.1)]).kind == "new"


FDS = leak(fds=1)


def beside(*rates):
    return [leak(fds=1, heap=rate) if rate else FDS for rate in rates]


THREE_RUNS = {
    "an unsteady new leak beside an old one": (beside(100, 300, 200), beside(0, 0, 0), "new"),
    "an unsteady leak, a hundred times over": (
        beside(1e4, 3e4, 2e4),
        beside(99, 300, 200),
        "worse",
    ),
    "an unsteady leak against itself": (beside(250, 400, 150), beside(100, 300, 200), "same"),
    "a new leak in most runs": (beside(900, 0, 900), beside(0, 0, 0), "unsure"),
    "an old leak in some runs": (beside(900, 900, 900), beside(0, 900, 0), "same"),
    "which has grown": (beside(9000, 9000, 9000), beside(0, 900, 0), "worse"),
    "or has grown in some": (beside(9000, 0, 0), beside(0, 900, 0), "unsure"),
    "a run too short to show it": (
        [*beside(100, 100), leak(steps=50, fds=1)],
        beside(0, 0, 0),
        "new",
    ),
    "garbage in one run": ([garbage(MIB), clean(), clean()], [clean(), clean()], "unsure"),
}


@pytest.mark.parametrize(("branch", "base", "kind"), THREE_RUNS.values(), ids=THREE_RUNS)
def test_runs_that_differ_lose_no_leak(branch, base, kind):
    assert difference(branch, base).kind == kind
    assert next_side(branch, base) is None


def test_a_leak_that_comes_and_goes_between_runs_is_not_passed():
    assert difference([MORE, clean(blocks=0.1)], [OLD, OLD]).kind == "unsure"
