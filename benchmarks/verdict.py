"""The verdict's accuracy and time on real processes, beside psleak's. See docs/measurements.md."""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from verdict_generator import Workload, generate
from verdict_traces import ALLOWED, load

HERE = Path(__file__).parent
OURS = [sys.executable, "-m", "leakmatrix"]
LABEL = re.compile(r'^METER = "(.*)"$', re.MULTILINE)
PSLEAK = """
import os, runpy, sys, psleak
step = runpy.run_path(sys.argv[1])["step"]
try:
    psleak.MemoryLeakTestCase().execute(step)
except psleak.Error:
    os._exit(10)
os._exit(0)
"""
BARE = """
import os, runpy, sys
step = runpy.run_path(sys.argv[1])["step"]
for _ in range(int(sys.argv[2])):
    step()
os._exit(0)
"""
OVERHEAD = (1.3, 0.3)  # the target: so many times the bare steps, and seconds per scenario


@dataclass(frozen=True)
class Answer:
    verdict: str
    seconds: float
    meter: str | None = None
    rate: float | None = None
    reach: dict[str, float] = field(default_factory=dict)
    steps: tuple[int, ...] = ()  # of each process
    measuring: float = 0  # the seconds without the start of the command and of the probe
    reason: str = ""


def labelled(path: Path) -> list[Workload]:
    workloads = []
    for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
        if allowed := ALLOWED.get(file.stem.partition("_")[0]):
            source = file.read_text()
            meter = next(iter(LABEL.findall(source)), None)
            source = LABEL.sub("", source)
            workloads.append(Workload(name=file.stem, source=source, meter=meter, allowed=allowed))
    if not workloads:
        sys.exit(f"{path} holds no workload: a name starts with {', '.join(ALLOWED)}, then _")
    return workloads


def timed(*command: str, **variables: str) -> tuple[subprocess.CompletedProcess[str], float]:
    with tempfile.TemporaryDirectory() as scratch:
        variables = os.environ | {"TMPDIR": scratch} | variables
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile its imports
        start = time.perf_counter()
        done = subprocess.run(command, env=variables, cwd=scratch, capture_output=True, text=True)
        return done, time.perf_counter() - start


def ask_leakmatrix(
    program: list[str], flags: list[str], keep: Path | None, path: str, name: str
) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        done, seconds = timed(*program, "check", path, "--json", *flags, LEAKMATRIX_TRACES=folder)
        traces = sorted(Path(folder).iterdir(), key=os.path.getmtime)
        steps = tuple(load(trace).end for trace in traces)
        if keep and traces:
            keep.mkdir(parents=True, exist_ok=True)
            shutil.copy(traces[-1], keep / f"{name}.json.gz")
    if not done.stdout:
        sys.exit(done.stderr)
    (result,) = json.loads(done.stdout)
    return answer_of(result, seconds, steps)


def ask_in_one_run(workloads: list[Workload], flags: list[str]) -> list[Answer]:
    """As a suite is judged: the command starts, and the meters prove themselves, only once."""
    library = {"package": "none", "scenarios": ["."]}
    with tempfile.TemporaryDirectory() as folder:
        for index, workload in enumerate(workloads):
            Path(folder, f"w{index}.py").write_text(workload.source)
        matrix, out = Path(folder, "matrix.yaml"), Path(folder, "out")
        matrix.write_text(json.dumps({"icds": ["pocl-pthreads"], "libraries": {"a": library}}))
        options = "--quick", f"--python={sys.executable}", f"--out={out}", *flags
        done, seconds = timed(*OURS, "run", f"--file={matrix}", *options)
        if not (table := out / "table.json").exists():
            sys.exit(done.stderr)
        results = {each["scenario"]: each for each in json.loads(table.read_text())["results"]}
    count = len(workloads)
    return [answer_of(results[f"w{index}"], seconds / count) for index in range(count)]


def answer_of(result: dict, seconds: float, steps: tuple[int, ...] = ()) -> Answer:
    first = next(iter(result["findings"]), {})
    return Answer(
        result["verdict"],
        seconds,
        first.get("meter"),
        first.get("per_step"),
        result["reach"],
        steps,
        result["seconds"],
        result["reason"],
    )


def ask_psleak(path: str, name: str) -> Answer:
    done, seconds = timed(sys.executable, "-c", PSLEAK, path, PYTHONMALLOC="malloc")
    return Answer({0: "clean", 10: "leak"}.get(done.returncode, "error"), seconds)


def bare_seconds(path: str, steps: tuple[int, ...]) -> float:
    """The same processes and steps, in plain Python."""
    return sum(timed(sys.executable, "-c", BARE, path, str(count))[1] for count in steps)


def grade(workload: Workload, answer: Answer) -> str:
    least, most = workload.rates or (0, math.inf)
    if answer.verdict not in workload.allowed:
        if answer.verdict == "clean":
            below = most < answer.reach.get(workload.meter, 0)
            return "below stated reach" if below else "false clean"
        return "false alarm" if answer.verdict == "leak" else "undecided"
    if workload.meter and answer.meter not in (None, workload.meter):
        return "wrong meter"
    if answer.rate and not 0.9 * least <= answer.rate <= 1.1 * most:
        return "rate off by >10%"
    return "right"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="labelled workloads (default: the 48)")
    parser.add_argument("--seeds", nargs=2, type=int, metavar=("FIRST", "COUNT"), help="generate")
    parser.add_argument("--beyond", action="store_true", help="generate beyond the horizon")
    parser.add_argument("--jobs", type=int, default=1, help="workloads at a time")
    parser.add_argument(
        "--tools",
        default="full,quick,quick-run,one-core,psleak,bare",
        help="`full` and `quick` are a `check` for each workload, `quick-run` is one `run` for "
        "all, `one-core` is that with --jobs 1, "
        "and `bare` times the full verdict's steps with no tool (default: %(default)s)",
    )
    parser.add_argument("--against", metavar="EXE", help="another leakmatrix to compare with")
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="keep the full verdict's")
    return parser.parse_args()


def main() -> int:
    args = parse()
    if args.seeds:
        workloads = [generate(seed, args.beyond) for seed in range(args.seeds[0], sum(args.seeds))]
    else:
        workloads = [
            each for path in args.paths or [HERE / "workloads/basic"] for each in labelled(path)
        ]
    wanted = args.tools.split(",")
    tools: dict[str, Callable[[str, str], Answer]] = {
        "full": partial(ask_leakmatrix, OURS, [], args.traces),
        "quick": partial(ask_leakmatrix, OURS, ["--quick"], None),
        "psleak": ask_psleak,
    }
    tools = {name: ask for name, ask in tools.items() if name in wanted}
    if args.against:
        tools["other"] = partial(ask_leakmatrix, [args.against], [], None)
    bare: list[float] = []

    def ask_all(workload: Workload) -> list[Answer]:
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            file.write(workload.source)
            file.flush()
            answers = [ask(file.name, workload.name) for ask in tools.values()]
            if {"bare", "full"} <= {*wanted}:
                bare.append(bare_seconds(file.name, answers[0].steps))
        notes = (f"{grade(workload, a):16} {a.verdict:12} {a.seconds:5.1f} s" for a in answers)
        reasons = (f"{a.meter or ''}{a.reason}" for a in answers if grade(workload, a) != "right")
        print(*notes, workload.name, *filter(None, reasons), sep=" | ", flush=True)
        return answers

    timed(sys.executable, "-c", "import numpy, psleak, pyopencl")  # untimed, to fill the caches
    timed(*OURS, "check", "--quick", str(HERE / "workloads/basic/clean_arithmetic.py"))
    with ThreadPoolExecutor(args.jobs) as pool:
        columns = dict(
            zip(tools, zip(*pool.map(ask_all, workloads), strict=True), strict=True),
        )
    for name, flags in {"quick-run": [], "one-core": ["--jobs=1"]}.items():
        if name in wanted:
            columns[name] = ask_in_one_run(workloads, flags)
            for workload, answer in zip(workloads, columns[name], strict=True):
                if (kind := grade(workload, answer)) != "right":
                    print(f"{name}: {kind} | {workload.name} {answer.reason}")
    grades = {name: list(map(grade, workloads, column)) for name, column in columns.items()}
    seconds = {name: sum(each.seconds for each in column) for name, column in columns.items()}
    print(f"\n{len(workloads):<20}", *(f"{name:>10}" for name in columns))
    for kind in sorted({kind for column in grades.values() for kind in column}):
        print(f"{kind:20}", *(f"{column.count(kind):10}" for column in grades.values()))
    print(f"{'seconds':20}", *(f"{total:10.1f}" for total in seconds.values()))
    if "psleak" in columns:
        ratios = (total / seconds["psleak"] for total in seconds.values())
        print(f"{'times psleak':20}", *(f"{ratio:10.2f}" for ratio in ratios))
    if bare:
        allowed = OVERHEAD[0] * sum(bare) + OVERHEAD[1] * len(bare)
        measuring = sum(answer.measuring for answer in columns["full"])
        print(
            f"The full verdict's steps take {sum(bare):.1f} s bare, which allows {allowed:.1f} s. "
            f"It took {seconds['full']:.1f} s, {measuring:.1f} s of them in the scenarios."
        )
    return int(not set(grades.get("full", ())) <= {"right", "below stated reach"})


if __name__ == "__main__":
    sys.exit(main())
