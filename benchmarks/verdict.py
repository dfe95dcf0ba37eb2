"""The verdict's accuracy and time beside psleak's, in one run. See docs/verdict.md."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from verdict_generator import Workload, generate

LABEL = re.compile(r"^(LEAKS|RESOURCE) = (.*)$", re.MULTILINE)
PSLEAK = """
import os, runpy, sys, psleak
step = runpy.run_path(sys.argv[1])["step"]
try:
    psleak.MemoryLeakTestCase().execute(step)
except psleak.Error:
    os._exit(10)
os._exit(0)
"""


@dataclass(frozen=True)
class Answer:
    verdict: str
    seconds: float
    meter: str | None = None
    rate: float | None = None
    reach: float = 0  # the smallest leak on the planted meter that a clean claims to see


def labelled() -> list[Workload]:
    workloads = []
    for path in sorted(Path(__file__).with_name("workloads").glob("*.py")):
        source = path.read_text()
        meter = dict(LABEL.findall(source)).get("RESOURCE", "").strip('"').replace("_", "-")
        workloads.append(
            Workload(name=path.stem, source=LABEL.sub("", source), meter=meter or None)
        )
    return workloads


def timed(*arguments: str, **variables: str) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    return done, time.perf_counter() - start


def ask_leakmatrix(path: str, meter: str | None) -> Answer:
    done, seconds = timed("-m", "leakmatrix", "check", path, "--json")
    (result,) = json.loads(done.stdout)
    first = next(iter(result["findings"]), {})
    reach = result["reach"].get(meter, 0)
    return Answer(result["verdict"], seconds, first.get("meter"), first.get("per_step"), reach)


def ask_psleak(path: str, meter: str | None) -> Answer:
    done, seconds = timed("-c", PSLEAK, path, PYTHONMALLOC="malloc")
    return Answer({0: "clean", 10: "leak"}.get(done.returncode, "error"), seconds)


def grade(workload: Workload, answer: Answer) -> str:
    if answer.verdict not in ("clean", "leak"):
        return "undecided"
    if not workload.meter:
        return "right" if answer.verdict == "clean" else "false alarm"
    least, most = workload.rates or (0, math.inf)
    if answer.verdict == "clean":
        return "below stated reach" if most < answer.reach else "false clean"
    if answer.meter not in (None, workload.meter):
        return "wrong meter"
    if answer.rate and not 0.9 * least <= answer.rate <= 1.1 * most:
        return "rate off by >10%"
    return "right"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs=2, type=int, metavar=("FIRST", "COUNT"), help="generate")
    parser.add_argument("--jobs", type=int, default=1, help="workloads at a time")
    parser.add_argument("--alone", action="store_true", help="leave psleak out")
    args = parser.parse_args()
    if args.seeds:
        workloads = [generate(seed) for seed in range(args.seeds[0], sum(args.seeds))]
    else:
        workloads = labelled()
    tools = {"leakmatrix": ask_leakmatrix} | ({} if args.alone else {"psleak": ask_psleak})

    def ask_all(workload: Workload) -> list[Answer]:
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            file.write(workload.source)
            file.flush()
            answers = [ask(file.name, workload.meter) for ask in tools.values()]
        notes = (f"{grade(workload, a):18} {a.seconds:5.1f} s" for a in answers)
        print(*notes, workload.name, sep="   ", flush=True)
        return answers

    with ThreadPoolExecutor(args.jobs) as pool:
        columns = list(zip(*pool.map(ask_all, workloads), strict=True))
    grades = [list(map(grade, workloads, column)) for column in columns]
    seconds = [sum(answer.seconds for answer in column) for column in columns]
    print(f"\n{len(workloads):<20}", *(f"{name:>12}" for name in tools))
    for kind in sorted({kind for column in grades for kind in column}):
        print(f"{kind:20}", *(f"{column.count(kind):12}" for column in grades))
    print(f"{'seconds':20}", *(f"{total:12.1f}" for total in seconds))
    if not args.alone:
        print(f"time ratio: {seconds[0] / seconds[1]:.2f}")
    return int(not set(grades[0]) <= {"right", "below stated reach"})


if __name__ == "__main__":
    sys.exit(main())
