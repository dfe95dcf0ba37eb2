"""The verdict and the sampler on scripted numbers: no process runs here."""

import copy
import math
import random
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakmatrix.model.meters import GIB, KIB, MIB
from leakmatrix.probe.verdict.numbers import BUDGET
from leakmatrix.probe.verdict.plan import exact_plan, full_plan, quick_plan
from leakmatrix.probe.verdict.source import Container, Exhausted

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
sys.path.append(str(BENCHMARKS))

from verdict_script import FULL, QUICK, Script, judge, last_entries  # noqa: E402
from verdict_traces import ALLOWED, TRACES, replay, rows  # noqa: E402

MUST_SEE = 256 * KIB


class Collected(Script):
    """A program that drops 4 MiB every so many steps, which only an ordered collection frees."""

    found_garbage = None

    def __init__(self, every, meter="heap", size=4 * MIB, **options):
        waiting = {meter: lambda n: (n // every - self.emptied // every) * size}
        super().__init__(**waiting, **options)
        self.every, self.meter, self.size = every, meter, size
        self.emptied = 0

    def __copy__(self):
        return Collected(self.every, self.meter, self.size, cost=self.cost, timeout=self.timeout)

    def advance(self, *counts):
        if counts[-1] == 0:
            self.emptied = self.step + sum(counts)
        return super().advance(*counts)


def verdict(script, plan=FULL):
    """Each process starts from a copy of the script."""
    return judge(lambda: copy.copy(script), plan)


def alone(script, plan=FULL):
    return judge(lambda: script, plan, confirm=False)


def noise(size, seed=1):
    return lambda n: random.Random(n * 1000 + seed).gauss(0, size)


def pool(sizes, each):
    return lambda n: each * sizes * (1 - math.exp(-n / sizes))


CLEAN = {
    "nothing": {"heap": lambda n: 7 * MIB},
    "warm-up": {"heap": lambda n: min(n, 100) * MIB},
    "a cache of 20,000": {"heap": lambda n: min(n, 20_000) * KIB},
    "a cache of 200,000 with free steps": {"heap": lambda n: min(n, 200_000) * 100, "cost": 1e-6},
    "a cache of 800 MiB": {"heap": lambda n: min(n, 800) * MIB},
    "a pool that fills ever more slowly": {"heap": pool(30_000, KIB)},
    "a table built late": {"heap": lambda n: (n > 19_000) * 50 * MIB},
    "two tables built late": {"heap": lambda n: ((n > 14_000) + (n > 18_000)) * 50 * MIB},
    "saw teeth": {"heap": lambda n: n % 300 * 16 * KIB},
    "long saw teeth": {"heap": lambda n: n % 9000 * KIB},
    "noise": {"heap": noise(2 * MIB)},
    "a descriptor pool": {"fds": lambda n: min(n, 500)},
    "a thread that comes and goes": {"threads": lambda n: n % 2},
    "slow steps with a warm-up": {"heap": lambda n: min(n, 7) * 90 * MIB, "cost": 0.23},
    "slow steps with a late jump": {"heap": lambda n: (n > 70) * MIB, "cost": 0.23},
    "a private allocator": {"resident": lambda n: min(n, 220) * 8 * MIB, "cost": 0.1},
    "a cache behind a start-up that reserves much": {
        "mapped": lambda n: (n > 2) * 262 * GIB,
        "limit": math.inf,
        "heap": lambda n: (n > 2) * GIB + min(n, 5000) * KIB,
    },
    "a pool that stops taking chunks": {"heap": lambda n: min(n, 16_000) // 2000 * MIB},
    "a model that loads over its first steps": {"heap": lambda n: min(n, 10) * 200 * MIB},
    "a small cache of 60,000": {"heap": lambda n: min(n, 60_000) * 100},
    "a caching device allocator": {"device": lambda n: min(n, 300) // 2 * 2 * MIB},
}
LEAKS = {
    "16 bytes": (16, {"heap": lambda n: 16 * n}),
    "from step 20,000": (16, {"heap": lambda n: 16 * max(0, n - 20_000)}),
    "a page every 256th step": (16, {"mapped": lambda n: n // 256 * 4096}),
    "every 700th step": (100, {"heap": lambda n: n // 700 * 70_000}),
    "stairs of 5,000 steps": (2000, {"heap": lambda n: n // 5000 * 10_000_000}),
    "behind a cache": (32, {"heap": lambda n: min(n, 15_000) * 4 * KIB + 32 * n}),
    "behind a pool": (64, {"heap": lambda n: pool(5000, 4 * KIB)(n) + 64 * n}),
    "under noise": (512, {"heap": lambda n: 512 * n + noise(2 * MIB)(n)}),
    "under saw teeth": (200, {"heap": lambda n: 200 * n + n % 300 * 16 * KIB}),
    "10 KB on a meter that moves by 2 MiB": (
        10_000,
        {"device": lambda n: n * 10_000 // (2 * MIB) * 2 * MIB},
    ),
    "a descriptor every 1,000 steps": (0.001, {"fds": lambda n: n // 1000}),
    "slow steps": (4000, {"heap": lambda n: 4000 * n, "cost": 0.23}),
    "a small card that fills at once": (
        549e6,
        {"device": lambda n: 549e6 * n, "cost": 0.3, "limit": 8 * GIB},
    ),
    "resident memory alone": (8 * MIB, {"resident": lambda n: 8 * MIB * n, "cost": 0.01}),
    "while a stock is used up": (64, {"heap": lambda n: 64 * n + max(0, 300_000 - n) * 144}),
    "behind a table that is dropped": (16, {"heap": lambda n: 16 * n + (n < 15_000) * 10 * MIB}),
    "large and late": (2 * MIB, {"heap": lambda n: 2 * MIB * max(0, n - 15_000)}),
}


@pytest.mark.parametrize("meters", CLEAN.values(), ids=CLEAN)
def test_what_levels_off_is_clean(meters):
    assert verdict(Script(**meters)).verdict == "clean"


@pytest.mark.parametrize(("rate", "meters"), LEAKS.values(), ids=LEAKS)
def test_a_leak_is_found_at_its_rate(rate, meters):
    (finding,) = verdict(Script(**meters)).findings
    assert finding.per_step == pytest.approx(rate, rel=0.1)
    assert finding.low <= rate * 1.01
    assert finding.high >= rate * 0.99


@pytest.mark.parametrize("cost", [20e-6, 80e-6, 500e-6])
@pytest.mark.parametrize("size", [18_000, 19_000, 20_000])
@pytest.mark.parametrize("entry", [100, 600, 4000])
def test_a_full_cache_is_clean_though_its_table_grows_once_more(size, entry, cost):
    def heap(n):
        doublings = (min(n, 22_000) * 3 // 2).bit_length()
        return min(n, size) * entry + (entry // 15 << doublings)

    assert verdict(Script(heap=heap, cost=cost)).verdict == "clean"


def test_a_meter_that_still_falls_at_the_end_says_so_in_its_reach():
    assert verdict(Script(heap=lambda n: GIB - 500 * n, cost=0.01)).reach["heap"] >= 500


def test_a_clean_looks_20_000_steps_ahead_and_would_see_16_bytes():
    script = Script(cost=500e-6)
    assert verdict(script).reach["heap"] <= 16
    assert verdict(script).steps == 22_000


def test_slow_steps_keep_to_the_budget():
    script = Script(cost=0.1)
    assert verdict(script).verdict == "clean"
    alone(script)
    assert BUDGET <= script.now < 1.1 * BUDGET


def test_a_buffer_that_doubles_for_ever_is_a_leak():
    (finding,) = verdict(Script(heap=lambda n: 1 << (32 * n).bit_length(), cost=1e-6)).findings
    assert finding.per_step == pytest.approx(32, rel=0.1)


def test_too_few_steps_are_inconclusive():
    judgement = verdict(Script(cost=20))
    assert judgement.verdict == "inconclusive"
    assert "timeout" in judgement.reason


def test_growth_that_is_still_slowing_when_time_ends_is_inconclusive():
    assert verdict(Script(heap=pool(200, MIB), cost=0.1)).verdict == "inconclusive"


def test_a_limit_met_without_steady_growth_is_not_clean():
    assert verdict(Script(heap=lambda n: (n > 500) * 3.99 * GIB)).verdict == "inconclusive"


@pytest.mark.parametrize("rate", [0, MIB])
def test_running_out_of_memory_is_a_leak_only_after_steady_growth(rate):
    def heap(n):
        if n > 300:
            raise Exhausted("MemoryError")
        return rate * n

    if rate:
        assert verdict(Script(heap=heap)).findings[0].per_step == pytest.approx(rate, rel=0.01)
    else:
        with pytest.raises(Exhausted):
            verdict(Script(heap=heap))


def test_the_cause_comes_before_the_memory_that_goes_with_it():
    def meters(**rates):
        script = Script(**{name: lambda n, rate=rate: rate * n for name, rate in rates.items()})
        return [finding.meter for finding in verdict(script).findings]

    assert meters(resident=9000, heap=8000, cl_objects=1) == ["cl-objects", "heap", "resident"]
    assert meters(heap=5000, references=14) == ["heap", "references"]
    assert meters(heap=32, mapped=16 * KIB, resident=16 * KIB) == ["mapped", "resident", "heap"]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(size=st.sampled_from([0, KIB, 64 * KIB, MIB]), seed=st.integers(0, 999))
def test_a_leak_of_the_stated_reach_is_never_clean(size, seed):
    quiet = verdict(Script(heap=noise(size, seed)))
    assert quiet.verdict == "clean"
    leaking = Script(heap=lambda n: noise(size, seed)(n) + quiet.reach["heap"] * n)
    assert verdict(leaking).verdict == "leak"


@pytest.mark.parametrize(("every", "cost"), [(1, 20e-6), (7, 20e-6), (300, 20e-6), (50, 0.005)])
def test_garbage_that_comes_only_now_and_then_is_found_too(every, cost):
    (finding,) = verdict(Collected(every, cost=cost)).findings
    assert finding.kind == "uncollected"
    assert finding.per_step == pytest.approx(4 * MIB / every, rel=0.1)


@pytest.mark.parametrize(("meter", "size"), [("pool", MIB), ("fds", 4), ("cl-objects", 1)])
def test_the_collector_check_covers_pools_and_counts(meter, size):
    script = Collected(1, meter, size)
    script.found_garbage = True
    (finding,) = alone(script).findings
    assert (finding.meter, finding.kind, finding.per_step) == (meter, "uncollected", size)


@pytest.mark.parametrize(("size", "cost"), [(96 * KIB, 0.001), (96 * KIB, 0.01), (MIB, 0.05)])
def test_a_quick_pass_follows_garbage_that_is_on_course_to_be_a_finding(size, cost):
    (finding,) = verdict(Collected(1, size=size, cost=cost), QUICK).findings
    assert (finding.kind, finding.per_step) == ("uncollected", size)


@pytest.mark.parametrize(
    ("timeout", "remedy"), [(15, "raise the timeout"), (25, "raise the timeout"), (300, "budget")]
)
def test_a_collector_check_that_is_cut_short_is_never_clean(timeout, remedy):
    judgement = verdict(Collected(1, size=96 * KIB, cost=0.5, timeout=timeout))
    assert (judgement.verdict, judgement.reach) == ("inconclusive", {})
    assert "collector" in judgement.reason
    assert remedy in judgement.reason


def test_garbage_too_small_ever_to_be_a_finding_is_not_waited_for():
    script = Collected(1, size=KIB, cost=0.5)
    assert alone(script).verdict == "clean"
    assert script.now < 2 * BUDGET


@pytest.mark.parametrize("seed", range(8))
def test_a_level_that_wanders_is_no_leak_even_unconfirmed(seed):
    cache = last_entries(random.Random(seed), 256, 1000, 200_000)
    assert alone(Script(heap=cache, cost=0.5)).verdict != "leak"


@pytest.mark.parametrize("jumps", [(9,), (7, 15), (12, 19)])
def test_a_jump_among_few_steps_is_followed_until_it_recurs(jumps):
    def heap(n):
        return MIB * sum(n >= step for step in (*jumps, 47, 66, 71, 98, 113))

    judgement = verdict(Script(heap=heap, cost=0.5))
    assert judgement.verdict == "inconclusive"
    assert "jumps" in judgement.reason


def test_jumps_that_have_recurred_are_in_the_reach():
    judgement = verdict(Script(heap=lambda n: ((n > 4000) + (n > 9000)) * MIB, cost=500e-6))
    assert judgement.reach["heap"] > 2 * MIB / 9000


def test_a_run_coarser_than_must_see_is_not_clean():
    script = Script(heap=lambda n: GIB + noise(20 * MIB)(n), cost=0.5)
    assert "must-see" in verdict(script).reason
    assert verdict(script, full_plan(BUDGET, GIB)).reach["heap"] > MUST_SEE


def test_a_coarse_floor_is_excused_only_beside_a_finer_meter_of_its_kind():
    assert verdict(Script(resident=lambda n: 0, cost=1)).steps == 24
    alone = verdict(Script(device=lambda n: 0, cost=1))
    assert (alone.verdict, alone.steps > 24) == ("clean", True)
    assert alone.reach["device"] <= MUST_SEE


def test_a_leak_hidden_by_one_release_is_found():
    judgement = verdict(Script(heap=lambda n: n * MIB + (n < 35) * 200 * MIB, cost=0.5))
    assert judgement.findings[0].per_step == MIB


def test_a_small_cache_that_outlasts_the_budget_is_followed_until_it_is_full():
    assert verdict(Script(heap=lambda n: min(n, 512) * 600, cost=0.05)).verdict == "clean"


def test_growth_that_a_second_process_does_not_show_is_neither_leak_nor_clean():
    scripts = iter([Script(heap=lambda n: KIB * n), Script()])
    judgement = judge(lambda: next(scripts))
    assert (judgement.verdict, judgement.reach) == ("inconclusive", {})
    assert "a second did not" in judgement.reason


def test_a_second_process_too_noisy_to_see_the_growth_does_not_clear_it():
    noisy = Script(heap=lambda n: 2000 * n + noise(MIB / 4)(n), cost=0.5)
    assert verdict(noisy).reach["heap"] > 2000
    scripts = iter([Script(heap=lambda n: 2000 * n, cost=0.5), noisy])
    judgement = judge(lambda: next(scripts))
    assert judgement.verdict == "inconclusive"
    assert "an earlier process" in judgement.reason


def test_jumps_that_recur_among_cheap_steps_are_followed_past_a_quiet_stretch():
    def heap(n):
        return MIB * (sum(n > step for step in (4000, 7000, 9000)) + max(0, n // 3000 - 7))

    assert verdict(Script(heap=heap)).verdict == "leak"


@pytest.mark.parametrize("plan", [FULL, QUICK], ids=["full", "quick"])
@pytest.mark.parametrize(("seconds", "expected"), [(2, "clean"), (math.inf, "leak")])
def test_growth_that_needs_no_steps_is_followed_by_the_clock(plan, seconds, expected):
    def start():
        script = Script(heap=lambda n: 40 * MIB * min(script.now, seconds) / 2, cost=2e-6)
        return script

    judgement = judge(start, plan)
    assert judgement.verdict == expected
    assert bool(judgement.notes) == (expected == "leak")


@pytest.mark.parametrize("cost", [0.001, 0.01, 0.05])
@pytest.mark.parametrize("rate", [0, 4 * KIB])
def test_a_quick_pass_outlasts_a_frameworks_warm_up(cost, rate):
    script = Script(
        heap=lambda n: 3000 * min(n, 120) + 50 * MIB * (n > 30),
        device=lambda n: 20 * MIB * min(n, 3),
        pool=lambda n: rate * n,
        cost=cost,
    )
    judgement = verdict(script, quick_plan(BUDGET, MUST_SEE, start=4))
    assert judgement.verdict == ("leak" if rate else "clean")
    assert [(each.meter, each.per_step) for each in judgement.findings[:1]] == [("pool", rate)][
        :rate
    ]


@pytest.mark.parametrize(
    ("heap", "expected"),
    [(lambda n: 100 * min(n, 10**6), "clean"), (lambda n: 100 * max(0, n - 10**6), "leak")],
)
def test_a_raised_budget_is_spent_on_cheap_steps_too(heap, expected):
    assert verdict(Script(heap=heap), full_plan(100, MUST_SEE)).verdict == expected


@pytest.mark.parametrize("cost", [1e-6, 0.2])
@pytest.mark.parametrize("rate", [0, MIB])
def test_a_scenario_that_sets_steps_is_judged_over_just_those(cost, rate):
    judgement = verdict(Script(heap=lambda n: rate * n, cost=cost), exact_plan(1100, MUST_SEE))
    assert (judgement.verdict, judgement.steps) == ("leak" if rate else "clean", 1100)


def test_a_quick_pass_is_short_and_states_its_own_reach():
    plan = QUICK
    quick = verdict(Script(cost=1e-3), plan)
    assert quick.steps < 140
    assert verdict(Script(heap=lambda n: quick.reach["heap"] * n, cost=1e-3), plan).findings


@pytest.mark.parametrize(
    "plan", [FULL, quick_plan(BUDGET, MUST_SEE, start=2)], ids=["full", "quick"]
)
@pytest.mark.parametrize("cost", [0.0001, 0.001, 0.02])
@pytest.mark.parametrize(("lost", "expected"), [(0, "clean"), (3000, "leak")])
def test_host_memory_that_a_cards_runtime_frees_on_a_timer_is_no_leak(plan, cost, lost, expected):
    def heap(n):
        return 500 * (n % round(3.2 / cost)) + lost * n

    assert verdict(Script(heap=heap, device=lambda n: GIB, cost=cost), plan).verdict == expected


@pytest.mark.parametrize(("lost", "expected"), [(0, "inconclusive"), (3000, "leak")])
def test_exact_steps_that_end_before_that_timer_are_followed_by_a_pause(lost, expected):
    class Timed(Script):
        def pause(self, seconds):
            return super().pause(seconds) | {"heap": lost * self.step}

    script = Timed(heap=lambda n: (500 + lost) * n, device=lambda n: GIB, cost=0.002)
    assert verdict(script, exact_plan(300, MUST_SEE)).verdict == expected


def test_slow_samples_do_not_use_up_a_quick_pass():
    class SlowToRead(Script):
        def advance(self, *counts):
            self.now += 0.005
            return super().advance(*counts)

    assert verdict(SlowToRead(), QUICK).steps == 2400


def test_compiling_in_the_first_steps_does_not_use_up_the_budget():
    class Compiles(Script):
        def advance(self, *counts):
            self.now += 15 * (0 < self.step < 4)
            return super().advance(*counts)

    assert verdict(Compiles(heap=lambda n: 64 * max(0, n - 5000))).verdict == "leak"


@pytest.mark.parametrize("step", [3, 30, 36])
def test_workers_that_start_once_are_not_growth(step):
    def level(size):
        return lambda n: size * (n >= step)

    script = Script(mapped=level(262 * GIB), threads=level(16), cost=0.5, limit=math.inf)
    assert verdict(script).verdict == "clean"


@pytest.mark.parametrize("rate", [0, 100])
def test_a_gauge_that_no_table_knows_may_appear_in_mid_run(rate):
    judgement = verdict(Script(mine=lambda n: 50 * MIB + rate * n if n > 20_000 else None))
    if rate:
        assert [(each.meter, each.per_step) for each in judgement.findings] == [("mine", rate)]
    else:
        assert judgement.reach["mine"] < 16


def test_the_traces_from_a_real_card_keep_their_verdicts():
    for label in ("clean", "leak", "notleak"):
        paths = list((TRACES / "gpu").glob(f"{label}_*"))
        assert paths
        assert {replay(rows(path)).verdict for path in paths} <= set(ALLOWED[label])


def test_a_leak_bounds_the_meters_that_gave_no_finding():
    judgement = verdict(Script(fds=lambda n: n // 100, heap=lambda n: pool(30_000, 100)(n)))
    assert [each.meter for each in judgement.findings] == ["fds"]
    assert set(judgement.reach) == {"heap"}
    assert 100 * math.exp(-judgement.steps / 30_000) < judgement.reach["heap"] < 200


@pytest.mark.parametrize("start", [0, 60, 5000])
@pytest.mark.parametrize("warm_up", [0, 50 * MIB])
def test_a_finding_states_how_long_a_run_must_be_to_show_it(start, warm_up):
    script = Script(heap=lambda n: (n > 3) * warm_up + KIB * max(0, n - start))
    assert start < verdict(script).findings[0].onset <= 2 * start + 12


@pytest.mark.parametrize("rates", [(1000, 1300), (1300, 1000)])
def test_the_interval_holds_what_the_other_process_read(rates):
    scripts = (Script(heap=lambda n, rate=rate: rate * n) for rate in rates)
    (finding,) = judge(lambda: next(scripts)).findings
    assert finding.low <= 1000 < 1300 <= finding.high


def test_an_exact_leak_keeps_an_exact_interval_after_a_warm_up():
    (finding,) = verdict(Script(heap=lambda n: 64 * KIB * n + min(n, 3000) * 99 * KIB)).findings
    assert 63 * KIB < finding.low <= finding.high < 65 * KIB


@pytest.mark.parametrize("cost", [1e-6, 0.001, 0.03, 0.2])
def test_a_quick_clean_would_have_seen_one_lost_object_in_each_step(cost):
    clean = verdict(Script(blocks=lambda n: 1000 + n % 3, cost=cost), QUICK)
    assert (clean.verdict, clean.quick) == ("clean", True)
    assert clean.reach["blocks"] < 1
    known = alone(Script(blocks=lambda n: n + n % 3, heap=lambda n: 64 * n, cost=cost), QUICK)
    assert [each.meter for each in known.findings] == ["heap", "blocks"]


def test_a_quick_pass_too_noisy_to_see_one_lost_object_is_not_the_last_word():
    judgement = verdict(Script(blocks=noise(300), cost=0.03), QUICK)
    assert (judgement.verdict, judgement.quick) == ("clean", False)


@pytest.mark.parametrize("cost", [0.001, 0.01, 0.1])
@pytest.mark.parametrize("start", [30, 60, 100])
@pytest.mark.parametrize("size", [32, MIB])
def test_a_quick_pass_sees_a_leak_that_starts_by_the_100th_step(cost, start, size):
    lost = {"heap": lambda n: size * max(0, n - start), "blocks": lambda n: max(0, n - start)}
    judgement = verdict(Script(**lost, cost=cost), QUICK)
    assert (judgement.verdict, judgement.quick) == ("leak", False)


@pytest.mark.parametrize("cost", [1e-6, 0.001, 0.02])
@pytest.mark.parametrize("lost", [0, 2 * KIB])
def test_a_quick_pass_leaves_a_filling_cache_to_the_full_verdict(cost, lost):
    judgement = verdict(Script(heap=lambda n: min(n, 2000) * 16 * KIB + lost * n, cost=cost), QUICK)
    assert judgement.verdict == ("leak" if lost else "clean")
    assert judgement.steps > 2000
    assert all(each.low <= lost <= each.high for each in judgement.findings)


@pytest.mark.parametrize("cost", [0.03, 0.1, 0.5])
@pytest.mark.parametrize("entry", [500, 60 * KIB, 900 * KIB])
def test_a_cache_of_a_thousand_entries_is_no_leak_however_slow_the_steps(cost, entry):
    assert verdict(Script(heap=lambda n: min(n, 1024) * entry, cost=cost)).verdict == "clean"


def test_a_container_whose_bound_is_out_of_reach_stays_a_leak_once_it_was_emptied():
    class Vast(Script):
        emptied = 0

        def filling(self):
            return [Container("deque", self.step - self.emptied, 10**9, 1)]

        def empty(self):
            self.emptied = self.step

    def start():
        script = Vast(heap=lambda n: (n - script.emptied) * KIB, cost=0.005)
        return script

    judgement = judge(start)
    assert (judgement.verdict, judgement.findings[0].per_step) == ("leak", KIB)
    assert judgement.steps < 5000
    assert "too much to pass" in judgement.notes[-1]


def test_large_growth_that_at_first_shows_only_in_blocks_is_not_taken_for_a_cache():
    script = Script(heap=lambda n: n * MIB + (n < 35) * 200 * MIB, blocks=lambda n: n, cost=0.5)
    judgement = verdict(script)
    assert (judgement.findings[0].per_step, judgement.steps < 700) == (MIB, True)  # not 1,500


def test_a_cache_of_four_thousand_entries_is_no_leak_under_a_short_budget():
    script = Script(heap=lambda n: min(n, 4400) * 3 * KIB, cost=0.01)
    assert verdict(script, full_plan(5, MUST_SEE)).verdict != "leak"


@pytest.mark.parametrize(("cost", "timeout"), [(2, 300), (0.2, 100)])
def test_modest_growth_that_cannot_be_followed_past_a_cache_is_inconclusive(cost, timeout):
    script = Script(heap=lambda n: n * 8 * KIB, cost=cost, timeout=timeout)
    judgement = verdict(script)
    assert (judgement.verdict, judgement.findings) == ("inconclusive", ())
    assert "a thousand entries" in judgement.reason
    assert verdict(script, exact_plan(30, MUST_SEE)).verdict == "leak"
    assert verdict(Script(fds=lambda n: n, cost=cost, timeout=timeout)).verdict == "leak"


def test_a_full_run_is_not_drawn_out_for_a_count_of_blocks_that_stays_too_noisy():
    script = Script(blocks=noise(10_000), cost=0.03)
    assert alone(script).reach["blocks"] > 1
    assert script.now < 1.2 * BUDGET


def test_growth_by_chance_in_a_quick_pass_is_left_to_the_full_verdict():
    scripts = iter([Script(heap=lambda n: KIB * n), Script()])
    assert judge(lambda: next(scripts), QUICK).verdict == "clean"
