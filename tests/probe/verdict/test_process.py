"""The verdict on a watched process, on scripted timelines."""

import math
import random

import pytest

from leakmatrix.model.meters import KIB, MIB
from leakmatrix.probe.verdict.process import judge
from leakmatrix.probe.verdict.timeline import (
    FUNCTION,
    LIBRARY_LOOP,
    LOOP,
    MOST_LOOPS,
    MOST_SAMPLES,
    Holder,
    Loop,
    Room,
    Sample,
    Search,
    Timeline,
)

BASE, MUST_SEE, ROUND = 50 * MIB, 256 * KIB, 0.005


def scripted(heap, rounds=2000, loops=None, *, others=None, python=True, pace=ROUND):
    """`loops` gives each loop's kind, and its count at a round or None while it does not run."""
    loops = {"main.py:1": (LOOP, lambda n: n)} if loops is None else loops
    timeline, due = Timeline("main.py", 1, is_python=python, is_over=True), {}
    for n in range(1, rounds + 1):
        reading = {"heap": BASE + int(heap(n)), "resident": BASE, "threads": 1, "fds": 4}
        reading |= {meter: int(level(n)) for meter, level in (others or {}).items()}
        sample = Sample(n * pace, reading, cpu=n * pace)
        if n % max(1, rounds // 150) == 0:
            timeline.track.add(sample)
        for key, (place, (kind, counter)) in enumerate(loops.items()):
            if (count := counter(n)) and count >= due.get(place, 0):
                due[place] = count + 1 + count // 28
                timeline.add_round(key, Loop(kind, place), sample._replace(rounds=count))
    return timeline


def searched(timeline, rate, *holders, **more):
    """Over 100 rounds in the newer half, in which the heap rose at this rate."""
    rises = {"heap": int(100 * rate), "pool": 0}
    timeline.searches.append(Search(1500 * ROUND, 1600 * ROUND, rises, holders, **more))
    return timeline


def verdict(timeline, **options):
    return judge(timeline, MUST_SEE, **options)


def noise(size, seed=0):
    return lambda n: random.Random(n + 10_000 * seed).randrange(size)


LEAKS = {
    "steady": (lambda n: 4096 * n, 4096),
    "under noise": (lambda n: 4096 * n + noise(MIB)(n), 4096),
    "after a large start": (lambda n: 4096 * n + 500 * MIB * min(1, n / 50), 4096),
    "in every fiftieth round": (lambda n: MIB * (n // 50), MIB / 50),
    "in six stairs": (lambda n: 8 * MIB * (n // 320), 8 * MIB / 320),
    "from two thirds on": (lambda n: 50_000 * max(0, n - 1350), 50_000),
    "under saw teeth": (lambda n: 20_000 * n + 100_000 * (n % 100), 20_000),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_found_with_its_rate(name):
    heap, rate = LEAKS[name]
    (finding,) = verdict(scripted(heap)).findings
    assert finding.per_step == pytest.approx(rate, rel=0.25)
    assert finding.per_second == pytest.approx(rate / ROUND, rel=0.25)
    assert finding.process == "main.py (pid 1)"


NEEDS = {
    "nothing": lambda n: 0,
    "noise": noise(4 * MIB),
    "a warm-up": lambda n: 100 * MIB * (1 - math.exp(-n / 60)),
    "a cache that fills early": lambda n: 64 * KIB * min(n, 500),
    "a cache that fills late": lambda n: 64 * KIB * min(n, 1400),
    "short saw teeth": lambda n: 100_000 * (n % 150),
    "three saw teeth": lambda n: 100_000 * (n % 667),
    "one late jump": lambda n: 30 * MIB * (n > 1300),
    "a spike": lambda n: 500 * MIB * (1500 < n < 1540),
}


@pytest.mark.parametrize("name", NEEDS)
def test_need_is_clean(name):
    assert verdict(scripted(NEEDS[name])).verdict == "clean"


@pytest.mark.parametrize("size", [1, 64 * KIB, 4 * MIB])
def test_the_reach_is_true(size):
    for seed in range(5):
        reach = verdict(scripted(noise(size, seed))).reach["heap"]
        leaking = scripted(
            lambda n, seed=seed, reach=reach: noise(size, seed)(n) + 1.05 * reach * n
        )
        judged = verdict(searched(leaking, reach))
        assert judged.verdict != "clean" or judged.reach["heap"] > 1.05 * reach


@pytest.mark.parametrize(
    "heap",
    [
        lambda n: 8 * MIB * (n // 600),
        lambda n: 100_000 * max(0, n - 1800),
        lambda n: 200 * MIB * (1 - math.exp(-n / 600)),
    ],
    ids=["three stairs", "a start at the very end", "a cache that has not filled"],
)
def test_what_may_yet_go_either_way_says_how_long_to_watch(heap):
    judged = verdict(scripted(heap))
    assert judged.verdict == "inconclusive"
    assert judged.reason.endswith("watch a run of 40 s or more")


@pytest.mark.parametrize(("rounds", "answer"), [(12, "leak"), (4, "inconclusive")])
def test_twelve_large_rounds_are_enough(rounds, answer):
    assert verdict(scripted(lambda n: 8 * MIB * n, rounds)).verdict == answer


def test_fewer_rounds_are_enough_if_memory_ran_out():
    assert verdict(scripted(lambda n: 500 * MIB * n, 6), ran_out=True).verdict == "leak"


def test_a_loop_that_loads_is_not_the_main_one():
    loops = {
        "load": (LOOP, lambda n: n if n <= 1200 else None),
        "work": (LOOP, lambda n: n - 1200 if n > 1200 else None),
    }
    judged = verdict(scripted(lambda n: MIB * min(n, 1200), loops=loops))
    assert (judged.verdict, judged.loop.place) == ("clean", "work")


NESTED = {"epochs": (LOOP, lambda n: n % 100 == 0 and n // 100), "batches": (LOOP, lambda n: n)}


@pytest.mark.parametrize(
    ("heap", "place", "rate"),
    [(lambda n: 9000 * n, "batches", 9000), (lambda n: MIB * (n // 100), "epochs", MIB)],
)
def test_the_main_loop_is_the_one_that_the_growth_follows(heap, place, rate):
    judged = verdict(scripted(heap, loops=NESTED))
    assert judged.loop.place == place
    assert judged.findings[0].per_step == pytest.approx(rate, rel=0.05)


def test_a_handler_is_a_better_round_than_the_servers_own_loop():
    loops = {"poll": (LIBRARY_LOOP, lambda n: 3 * n), "handle": (FUNCTION, lambda n: n)}
    assert verdict(scripted(lambda n: 9000 * n, loops=loops)).loop.place == "handle"


def test_with_no_loop_a_step_is_a_second():
    (finding,) = verdict(scripted(lambda n: 9000 * n, loops={}, python=False)).findings
    assert finding.timed
    assert finding.per_step == finding.per_second == pytest.approx(9000 / ROUND, rel=0.05)


def test_a_short_run_with_no_loop_shows_nothing():
    assert verdict(scripted(lambda n: 0, 100, loops={})).verdict == "inconclusive"


def test_a_plateau_that_has_only_begun_is_no_evidence_without_rounds():
    resident = {"resident": lambda n: BASE + MIB * min(n, 1300)}
    timeline = scripted(lambda n: 0, loops={}, others=resident, python=False)
    timeline.is_over = False
    assert verdict(timeline).verdict == "inconclusive"
    timeline.is_over = True
    assert "resident rose by" in verdict(timeline).notes[0]


def holder(size, **kind):
    return Holder("kept", "a list", ("main.py:3",), 100 * size, 100, **kind)


@pytest.mark.parametrize(
    ("rate", "holders", "more", "answer", "named"),
    [
        (200, [holder(200, is_plain=True)], {}, "clean", None),
        (200, [holder(40, is_plain=True)], {}, "leak", None),  # the rest is native
        (200, [holder(200)], {}, "leak", "kept"),
        (9000, [holder(9000, is_plain=True)], {}, "leak", "kept"),
        (9000, [holder(400, has_graphs=True)], {}, "leak", "kept"),
        (9000, [holder(9000, bound=5000)], {}, "clean", None),
        (9000, [holder(9000, bound=10**9)], {}, "leak", "kept"),
        (9000, [], {"garbage": 900_000, "all_garbage": 14 * MIB}, "clean", None),
        (9000, [], {"garbage": 900_000, "all_garbage": MIB}, "leak", None),  # by chance
        (9000, [], {"garbage": 900_000, "all_garbage": 14 * MIB, "collects": False}, "leak", None),
        (90_000, [], {"garbage": 9_000_000, "all_garbage": 140 * MIB}, "leak", None),
    ],
)
def test_the_holder_tells_what_is_meant(rate, holders, more, answer, named):
    timeline = searched(scripted(lambda n: rate * n), rate, *holders, **more)
    timeline.limits["heap"] = Room(8 << 30, "the machine's memory")
    judged = verdict(timeline)
    assert (judged.verdict, judged.findings[0].holder if judged.findings else None) == (
        answer,
        named,
    )
    assert answer == "leak" or judged.reach["heap"] >= rate


@pytest.mark.parametrize(("sizes", "named"), [((2000,) * 3, ["kept"]), ((2000, 0, 2000), [])])
def test_a_steady_leak_does_not_hide_behind_a_ring_that_fills(sizes, named):
    timeline, ring = scripted(lambda n: 9000 * n), holder(7000, bound=5000)._replace(name="ring")
    for size in sizes:
        searched(timeline, 9000, ring, holder(size))
    assert [finding.holder for finding in verdict(timeline).findings] == named


def test_small_growth_that_nobody_has_searched_is_undecided():
    assert verdict(scripted(lambda n: 200 * n)).verdict == "inconclusive"


def test_the_holder_of_an_earlier_phase_is_not_blamed():
    timeline = scripted(lambda n: 9000 * n)
    timeline.searches.append(Search(0.01, 0.1, {"heap": 500 * MIB}, (holder(5 * MIB),)))
    assert verdict(timeline).findings[0].holder is None


def test_filling_a_buffer_is_no_leak_and_mapping_ever_more_is():
    resident = {"resident": lambda n: BASE + 64 * KIB * n}
    assert verdict(scripted(lambda n: 200 * MIB, others=resident)).verdict == "clean"
    assert verdict(scripted(lambda n: 0, others=resident)).findings[0].meter == "resident"


@pytest.mark.parametrize(("touched", "meter"), [(63, "resident"), (16, "mapped")])
def test_mappings_that_are_filled_count_as_resident_whose_limit_is_known(touched, meter):
    both = {"resident": lambda n: BASE + touched * KIB * n, "mapped": lambda n: 64 * KIB * n}
    assert verdict(scripted(lambda n: 0, others=both)).findings[0].meter == meter


def test_descriptors_that_were_given_back_leave_no_doubt():
    timeline = scripted(
        lambda n: 0, loops={}, others={"fds": lambda n: 15 + 10 * (1550 < n < 1700)}
    )
    timeline.is_over = False
    assert verdict(timeline).verdict == "clean"


def test_a_week_takes_bounded_memory_and_its_last_hour_still_shows():
    minutes, timeline = 7 * 24 * 60, Timeline("main.py", 1)
    for n in range(1, minutes + 1):
        heap = BASE + noise(MIB)(n) + MIB * max(0, n - minutes + 60)
        sample = Sample(60 * n, {"heap": heap}, cpu=60 * n, rounds=n)
        timeline.track.add(sample)
        timeline.add_round(0, Loop(LOOP, "main.py:1"), sample)
        timeline.add_round(n, Loop(LOOP, "brief.py:1"), sample)
    assert max(len(timeline.track), len(timeline.loops[0].track)) <= MOST_SAMPLES
    assert len(timeline.loops) <= MOST_LOOPS
    assert verdict(timeline).findings[0].per_step == pytest.approx(MIB, rel=0.25)


def test_a_loop_followed_by_waiting_may_have_loaded_data_but_a_handler_has_not():
    def then_idle(kind):
        loops = {"early": (kind, lambda n: n if n <= 300 else None)}
        timeline = scripted(lambda n: MIB * min(n, 300), loops=loops)
        timeline.track[:] = [each._replace(cpu=min(each.cpu, 1.5)) for each in timeline.track]
        return verdict(timeline)

    assert (then_idle(LOOP).verdict, then_idle(LOOP).is_short) == ("inconclusive", True)
    assert then_idle(FUNCTION).verdict == "leak"


@pytest.mark.parametrize(
    ("heap", "answer"),
    [(lambda n: 9000 * min(n, 1980), True), (lambda n: MIB * max(0, n - 1980), False)],
)
def test_a_brief_last_loop_does_not_speak_for_the_run(heap, answer):
    loops = {"last": (LOOP, lambda n: n - 1980 if n > 1980 else None)}
    judged = verdict(scripted(heap, loops=loops))
    assert (judged.verdict == "leak", judged.loop) == (answer, None)


def test_a_buffer_that_is_flushed_now_and_then_is_not_the_holder():
    timeline = scripted(lambda n: 9000 * n)
    for since, at, pending in [(100, 110, 2_000_000), (110, 900, 7_500_000), (900, 920, 4_000_000)]:
        kept = 9000 * (at - since)
        holders = Holder("pending", "", (), pending, 9), Holder("kept", "", (), kept, at - since)
        rises = {"heap": kept + pending // (at - since)}
        timeline.searches.append(Search(since * ROUND, at * ROUND, rises, holders))
    assert verdict(timeline).findings[0].holder == "kept"


@pytest.mark.parametrize(
    ("per_round", "finalized", "kinds"),
    [
        (MIB, 4, ["uncollected"]),
        (MIB, None, []),
        (MIB, 2.5, []),  # the data went on loading
        (MIB, 9, []),  # and was there long before
        (8 * KIB, 4, []),
    ],
)
def test_growth_that_ends_with_the_finalizers_was_garbage(per_round, finalized, kinds):
    timeline = scripted(lambda n: per_round * min(n, 800), loops={}, python=False)
    timeline.finalized = finalized
    findings = verdict(timeline).findings
    assert [each.kind for each in findings] == kinds
    assert all(each.peak == pytest.approx(800 * MIB, rel=0.05) for each in findings)
