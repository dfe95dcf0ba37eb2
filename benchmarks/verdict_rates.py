"""The verdict's error rates, on simulated meters. See docs/measurements.md."""

import argparse
import itertools
import random
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from verdict_generator import generate
from verdict_script import Level, Script, drift, events, judge, last_entries

from leakmatrix.model.meters import GIB, KIB, MIB

Noise = Callable[[random.Random, int], Level]  # the number is the steps of an ordinary run
COSTS = {"cheap": (50e-6, 22_000), "slow": (0.5, 40)}  # seconds per step, and those steps
ERROR_PATHS = ("slow", 0.1), ("slow", 0.3), ("cheap", 0.0003), ("cheap", 0.01)  # and their chance
WRONG = {
    "false alarm",
    "unconfirmed",
    "inconclusive",
    "false clean",
    "not found",
    "outside its interval",
}


def saw_teeth(rng, steps):
    period = rng.randint(3, steps // 10)
    return lambda n: n % period * 16 * KIB


def filling(rng, steps):
    full = rng.randint(steps // 20, steps // 2)
    return lambda n: min(n, full) * 20 * MIB / full


def one_off(size):
    def noise(rng, steps):
        at = rng.randint(2, steps)
        return lambda n: (n >= at) * size

    return noise


def comes_and_goes(rng, steps):
    flips = events(rng, 4 / steps)
    return lambda n: flips(n) % 2 * MIB


NOISES: dict[str, Noise] = {
    "none": lambda rng, steps: lambda n: 0,
    "scratch blocks": lambda rng, steps: last_entries(rng, 8, 0, 256 * KIB),
    "saw teeth": saw_teeth,
    "a cache that fills": filling,
    "a full cache, varied sizes": lambda rng, steps: last_entries(rng, 256, 1000, 200_000),
    "drift, AR(1)": lambda rng, steps: drift(rng, 2 * MIB, 10_000),
    "a one-off 50 MiB": one_off(50 * MIB),
    "200 MiB given back": one_off(-200 * MIB),
    "1 MiB comes and goes": comes_and_goes,
    "a kept batch, to 100 MiB": lambda rng, steps: last_entries(rng, 1, MIB, 100 * MIB),
}

SHAPES = {saw_teeth, filling, NOISES["a one-off 50 MiB"], NOISES["200 MiB given back"]}


def run(noise, seed, cost, leak: Callable[[], Level] = lambda: lambda n: 0, confirm=True):
    """The seed fixes a shape, such as a period. What is random is drawn anew in each process."""
    seconds, steps = COSTS[cost]
    processes = itertools.count()

    def start():
        process = next(processes) if noise not in SHAPES else 0
        level, lost = noise(random.Random(f"{seed} {process}"), steps), leak()
        return Script(cost=seconds, heap=lambda n: GIB + level(n) + lost(n))

    return judge(start, confirm=confirm)


def holds(judgement, rate):
    finding = judgement.findings[0]
    return finding.low - 0.5 <= rate <= finding.high + 0.5  # readings are whole bytes


def share(count, of):
    return f"{100 * count / of:.1f}%" if of else "-"


def grade_noise(name: str, cost: str, seed: int, reaches: list[float] | None = None) -> set[str]:
    """The noise alone, then with a leak of its stated reach, and of three times that."""
    noise = NOISES[name]
    quiet = run(noise, seed, cost)
    marks = {
        "false alarm": quiet.verdict == "leak",
        "unconfirmed": run(noise, seed, cost, confirm=False).verdict == "leak",
        "inconclusive": quiet.verdict == "inconclusive",
    }
    if quiet.verdict == "clean":
        rate = quiet.reach["heap"]
        (reaches if reaches is not None else []).append(rate)
        least, more = (run(noise, seed, cost, lambda k=k: lambda n: k * rate * n) for k in (1, 3))
        marks["false clean"] = least.verdict == "clean"
        marks["not found"] = more.verdict != "leak"
        marks["outside its interval"] = more.verdict == "leak" and not holds(more, 3 * rate)
    return {mark for mark, applies in marks.items() if applies}


def grade_error_path(cost: str, chance: float, seed: int) -> set[str]:
    rng = random.Random(f"{cost} {chance} {seed}")

    def leak():
        count = events(rng, chance)
        return lambda n: count(n) * MIB

    judgement = run(NOISES["none"], seed, cost, leak)
    if judgement.verdict == "leak":
        return {"leak"} if holds(judgement, chance * MIB) else {"leak", "outside its interval"}
    return {"false clean" if judgement.verdict == "clean" else "inconclusive"}


def grade_generated(seed: int, beyond: bool = False) -> set[str]:
    workload, rng = generate(seed, beyond), random.Random(seed)
    judgement = judge(lambda: Script(cost=workload.cost, **workload.levels(rng)))
    if judgement.verdict == "inconclusive":
        return {"inconclusive"}
    if not workload.rates:
        return {"right" if judgement.verdict == "clean" else "false alarm"}
    rate = workload.rates[0]
    if judgement.verdict == "clean":
        return {"below its reach" if rate < judgement.reach[workload.meter] else "false clean"}
    right = judgement.findings[0].meter == workload.meter and holds(judgement, rate)
    return {"right" if right else "outside its interval"}


def one_noise(name: str, cost: str, seeds: range) -> tuple[str, bool]:
    reaches = []
    seen = Counter(mark for seed in seeds for mark in grade_noise(name, cost, seed, reaches))
    runs, clean = len(seeds), len(reaches)
    found, reach = clean - seen["not found"], f"{statistics.median(reaches or [0]):,.0f}"
    line = (
        f"{name:28}{cost:6}{share(seen['false alarm'], runs):>12}"
        f"{share(seen['unconfirmed'], runs):>12}{share(seen['inconclusive'], runs):>13}"
        f"{share(seen['false clean'], clean):>12}{share(found, clean):>16}"
        f"{share(found - seen['outside its interval'], found):>8}{reach:>14}"
    )
    return line, (
        seen["false alarm"] <= 0.01 * runs  # an unconfirmed one fails no run, and is only reported
        and seen["false clean"] <= 0.05 * clean
        and seen["outside its interval"] <= 0.1 * found
    )


def by_noise(seeds: range, jobs: int) -> bool:
    print(
        f"{'noise':28}{'steps':6}{'false alarm':>12}{'unconfirmed':>12}{'inconclusive':>13}"
        f"{'reach clean':>12}{'3 x reach: leak':>16}{'holds':>8}{'median reach':>14}"
    )
    passed = True
    with ProcessPoolExecutor(jobs) as pool:
        rows = [pool.submit(one_noise, name, cost, seeds) for name in NOISES for cost in COSTS]
        for line, met in (row.result() for row in rows):
            print(line, flush=True)
            passed &= met
    return passed


def by_error_path(seeds: range) -> bool:
    print(f"\n{'1 MiB lost at random':34}{'clean':>8}{'leak':>8}{'holds':>8}")
    passed = True
    for cost, chance in ERROR_PATHS:
        seen = Counter(mark for seed in seeds for mark in grade_error_path(cost, chance, seed))
        clean, leak, outside = seen["false clean"], seen["leak"], seen["outside its interval"]
        print(
            f"{f'one {cost} step in {1 / chance:,.0f}':34}{share(clean, len(seeds)):>8}"
            f"{share(leak, len(seeds)):>8}{share(leak - outside, leak):>8}",
            flush=True,
        )
        passed &= clean <= 0.05 * len(seeds) and outside <= 0.1 * leak
    return passed


def by_generator(seeds: range) -> bool:
    print()
    passed = True
    for beyond in (False, True):
        grades = Counter(mark for seed in seeds for mark in grade_generated(seed, beyond))
        print(
            f"{len(seeds)} generated, {'beyond' if beyond else 'within'} the horizon:",
            ", ".join(f"{count} {kind}" for kind, count in grades.most_common()),
        )
        if not beyond:
            half = len(seeds) / 2  # leak, and the other half do not
            passed = (
                grades["false alarm"] <= 0.01 * half
                and grades["false clean"] <= 0.05 * half
                and grades["outside its interval"] <= 0.1 * half
                and grades["inconclusive"] <= 0.05 * len(seeds)
            )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", nargs=2, type=int, default=(500_000, 200), metavar=("FIRST", "COUNT")
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    args = parser.parse_args()
    first, count = args.seeds
    seeds = range(first, first + count)
    results = (
        by_noise(seeds, args.jobs),
        by_error_path(seeds),
        by_generator(range(first, first + 2 * count)),
    )
    print("\nall targets are met" if all(results) else "\na target is missed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
