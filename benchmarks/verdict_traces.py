"""Replays the raw traces of real runs through the verdict. See README.md."""

import argparse
import gzip
import json
import sys
from collections import Counter
from itertools import accumulate
from pathlib import Path

from leakmatrix.model.protocol import Job
from leakmatrix.model.units import format_estimate
from leakmatrix.probe.traces import FORMAT
from leakmatrix.probe.verdict.caches import past_caches
from leakmatrix.probe.verdict.judgement import Judgement, Look
from leakmatrix.probe.verdict.numbers import BUDGET, LOOK_EVERY
from leakmatrix.probe.verdict.plan import full_plan
from leakmatrix.probe.verdict.samples import Samples

TRACES = Path(__file__).parent / "workloads" / "traces"
ALLOWED = {  # the right verdicts, by the first word of a file's name
    "leak": ("leak",),
    "clean": ("clean",),
    "notclean": ("leak", "inconclusive", "error"),
    "notleak": ("clean", "inconclusive"),
}


def rows(path: Path) -> list[tuple[int, dict[str, int], float]]:
    trace = json.loads(gzip.decompress(path.read_bytes()))
    if trace.get("format") != FORMAT:
        sys.exit(f"{path} has format {trace.get('format')}, and only {FORMAT} is known")
    steps = list(accumulate(trace["steps"]))
    readings = [{} for _ in steps]
    for meter, changes in trace["meters"].items():
        for reading, value in zip(readings[-len(changes) :], accumulate(changes), strict=True):
            reading[meter] = value
    seconds = [time / 1e6 for time in accumulate(trace["microseconds"])]
    return list(zip(steps, readings, seconds, strict=True))


def load(path: Path) -> Samples:
    samples = Samples()
    for row in rows(path):
        samples.add(*row)
    return samples


def replay(trace: list[tuple[int, dict[str, int], float]], planted: float = 0) -> Judgement:
    """With so many more bytes of heap per step. A trace that ends first gets the last look."""
    plan = full = full_plan(BUDGET, Job.must_see)
    samples, next_look = Samples(), 0.0
    for step, reading, seconds in trace:
        samples.add(step, {**reading, "heap": reading["heap"] + round(planted * step)}, seconds)
        look = Look(samples, plan)
        if any(look.due) and samples.end >= next_look:
            judgement = look.judge()
            if judgement and judgement.findings:
                plan = past_caches(full, judgement, samples)
                judgement = Look(samples, plan).judge()
            if judgement:
                return judgement
            next_look = samples.end * LOOK_EVERY
    judgement = Look(samples, plan, "time").judge()
    assert judgement
    return judgement


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=TRACES)
    folder = parser.parse_args().folder
    if not (paths := sorted(folder.rglob("*.json.gz"))):
        sys.exit(f"{folder} holds no trace")
    grades, at_reach = Counter(), Counter()
    for path in paths:
        judgement, allowed = replay(rows(path)), ALLOWED.get(path.name.partition("_")[0])
        grade = (
            "unlabelled" if not allowed else "right" if judgement.verdict in allowed else "wrong"
        )
        grades[grade] += 1
        said = format_estimate(judgement.findings[0]) if judgement.findings else judgement.reason
        if reach := judgement.reach.get("heap"):
            verdict = replay(rows(path), reach).verdict
            at_reach[verdict] += 1
            said = f"{verdict} with {reach:,.1f} B more per step"
        name = f"{path.parent.name}/{path.name.removesuffix('.json.gz')}"
        print(f"{grade:11}{name:54}{judgement.verdict:13}{judgement.steps:>10,}  {said}")
    print(tally(grades))
    print(f"The clean ones, with a leak of their stated reach planted: {tally(at_reach)}")
    return int(bool(grades["wrong"]) or at_reach["clean"] > 0.05 * at_reach.total())


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


if __name__ == "__main__":
    sys.exit(main())
