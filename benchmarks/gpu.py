"""The GPU workloads on a real card, beside compute-sanitizer and PyTorch's own leak check.

It needs an NVIDIA card of 80 GB, and torch, CuPy, JAX, Triton and expecttest in this interpreter.
The cases run side by side on the one card, at default settings. It exits 1 if we miss a target.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from record import LEAKMATRIX
from verdict_traces import ALLOWED

from leakmatrix.hardware import VENDORS, host
from leakmatrix.model.protocol import Job
from leakmatrix.probe.meters.base import Setting
from leakmatrix.probe.meters.cuda import Counts
from leakmatrix.runners.gpus import default_gpus
from leakmatrix.runners.toolkit import toolkit

WORKLOADS = Path(__file__).parent.absolute() / "workloads" / "gpu"
LEAKS = {  # by the first word of a name; None is not scored
    path.stem: leaks
    for label, leaks in {"leak": True, "clean": False, "notleak": False, "unlabelled": None}.items()
    for path in sorted(WORKLOADS.glob(f"{label}_*.py"))
}
DEVICE_METERS = ("pool", "device", "cuda-bytes")
TOLERANCE, MOST_OVERHEAD = 0.10, 0.02
# The call that `explain` must point at.
CULPRITS = {
    "leak_torch_pool_4k": "torch.ones",
    "leak_cupy_pool_4k": "cupy.ones",
    "leak_jax_keep_1m": "x + 1",
    "leak_cu_alloc_64k": "cuMemAlloc",
}
JAX_SHARE = 0.75  # of the card, which it takes by default
# GiB of the card, where a case needs more than one.
NEEDS = {"real_inference": 13, "torch_pool_1m$": 9, "torch_(pool|cat)|streams|graphs": 5}
NEEDS |= {"cupy_pool|async|jax|cu_alloc|cu_child": 3}
SMALL_JAX = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.01"}
RIVAL_SECONDS = 30

STEPS = f"""\
import sys, time
sys.path.insert(0, {str(WORKLOADS)!r})
step = __import__(sys.argv[1]).step
def run(steps, seconds=2):
    end = time.monotonic() + seconds
    for _ in range(steps):
        step()
        if time.monotonic() > end:
            break
"""
TORCH_CHECK = """\
import warnings
from torch.testing._internal.common_utils import CudaMemoryLeakCheck
run(100)
try:
    with warnings.catch_warnings(record=True) as caught, CudaMemoryLeakCheck(None, "steps"):
        run(100)
    print("verdict:", "warns" if any("leak" in str(w.message) for w in caught) else "passes")
except RuntimeError as error:
    print("verdict:", "fails" if "leak" in str(error) else "crashed")
"""
TIMED = """\
import ctypes, statistics
from leakmatrix.probe.worker.pools import Pools
pools, process = Pools(), ctypes.CDLL(None)
def timed(read):
    run(10)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run(10), read()
        times.append((time.perf_counter() - start) / 10)
    return statistics.median(times)
run(200, 60)
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    metered = timed(pools.read)
    assert process.cuptiFinalize() == 0
    print(metered, timed(int), flush=True)
    assert process.leakmatrix_count_again()
"""


class Card:
    """Shares out the cores and the card's memory, so that the cases that run together fit."""

    def __init__(self, gib: int, jax_cases: int) -> None:
        self.jax_cases, self.jax_turn = jax_cases, threading.Lock()
        self.for_jax = JAX_SHARE * gib + 1 if jax_cases else 0
        self.free, self.changed = gib - self.for_jax, threading.Condition()
        self.cores = host.available_cores()

    def _give(self, gib: float, cores: int = 0) -> None:
        with self.changed:
            self.free, self.cores = self.free + gib, self.cores + cores
            self.changed.notify_all()

    @contextmanager
    def share(self, name: str, variables: dict[str, str]):
        if "jax" in name and not variables:
            with self.jax_turn:
                yield
                self.jax_cases -= 1
                self._give(0 if self.jax_cases else self.for_jax)
            return
        need = next((gib for pattern, gib in NEEDS.items() if re.search(pattern, name)), 1)
        with self.changed:
            self.changed.wait_for(lambda: self.free >= need and self.cores)
            self.free, self.cores = self.free - need, self.cores - 1
        yield
        self._give(need, 1)


class Bench:
    def __init__(self, logs: Path, limit: float, only: str) -> None:
        self.logs, self.limit = logs, limit
        gpu = default_gpus()[0]
        jax_cases = sum("jax" in name and bool(re.search(only, f"check {name}")) for name in LEAKS)
        self.card = Card(VENDORS[gpu.vendor].memory(gpu).free >> 30, jax_cases)
        print(f"{gpu.name}, driver {gpu.driver}, {host.available_cores()} cores")

    def run(self, tool: str, name: str, command: list, variables=None, limit=None):
        """What the command prints, and what it prints as errors."""
        words = ["timeout", "-k", "3", str(limit or self.limit), *command]
        with self.card.share(name, variables or {}), tempfile.TemporaryDirectory() as folder:
            start = time.monotonic()
            done = _run_in_session(words, Path(folder), os.environ | (variables or {}))
        ending = f"exit {done.returncode} after {time.monotonic() - start:.0f} s"
        log = f"{ending}\n{done.stdout[-30_000:]}\n{done.stderr[-30_000:]}"
        (self.logs / f"{Path(name).name}.{tool}.log").write_text(log)
        return done

    def leakmatrix(self, command: str, name: str, *options: str, variables=None) -> str:
        words = [sys.executable, "-c", LEAKMATRIX, ".", command, WORKLOADS / f"{name}.py", *options]
        return self.run(command, name, words, variables).stdout

    def outcome(self, name: str, variables=None) -> dict:
        printed = self.leakmatrix("check", name, "--json", variables=variables)
        lost = {"verdict": "lost", "reason": "see its log", "findings": [], "seconds": 0}
        return json.loads(printed)[0] if printed else lost

    def check(self, name: str) -> tuple[bool | None, str]:
        outcome, source = self.outcome(name), (WORKLOADS / f"{name}.py").read_text()
        right = outcome["verdict"] in ALLOWED.get(name.partition("_")[0], ())
        said = f"{outcome['verdict']} in {outcome['seconds']:.0f} s"
        said += f" and {outcome.get('steps', 0):,} steps"
        for first in outcome["findings"][:1]:
            said += f": {first['per_step']:,.2f} {first['meter']} per step"
            if size := re.search(r"DEVICE_BYTES_PER_STEP = (.*)", source):
                error = first["per_step"] / float(size[1]) - 1
                right &= first["meter"] in DEVICE_METERS and abs(error) <= TOLERANCE
                said += f" ({error:+.1%})"
        return None if LEAKS[name] is None else right, f"{said} {outcome['reason']}"

    def explain(self, name: str) -> tuple[bool, str]:
        """The line must be in a stack of the pool's or CUDA's, not only in one of the heap's."""
        lines = (WORKLOADS / f"{name}.py").read_text().splitlines()
        line = max(number for number, text in enumerate(lines, 1) if CULPRITS[name] in text)
        printed = self.leakmatrix("explain", name, variables=SMALL_JAX)
        site = (
            rf"\b(torch|CuPy|JAX|cuMemAlloc)\b.*\n(.* at .*\n){{0,2}}.*step at {name}.py:{line}\b"
        )
        return bool(re.search(site, printed)), f"line {line}"

    def profiled(self, name: str) -> tuple[bool, str]:
        outcome = self.outcome(f"profiled/{name}", SMALL_JAX)
        return outcome["verdict"] == "clean", f"{outcome['verdict']} {outcome['reason']}"

    def survey(self, name: str) -> tuple[bool, str]:
        """It must name the tests that say that they keep memory, and no other."""
        file = WORKLOADS / "survey" / f"{name}.py"
        options = ["-p", "no:cacheprovider", "--leakmatrix-survey"]
        done = self.run("survey", name, [sys.executable, "-m", "pytest", *options, file])
        named = dict(re.findall(r"^\S*::(\w+): (\+.*)", done.stdout, re.MULTILINE))
        keeps = set(re.findall(r"def (test_keeps\w+)", file.read_text()))
        return not done.returncode and set(named) == keeps, str(named)

    def sanitizer(self, name: str) -> tuple[bool | None, str]:
        """It is right if it reports a leak where there is one, whatever the amount."""
        tool = ["compute-sanitizer", "--leak-check=full", "--print-limit=1", "--show-backtrace=no"]
        command = [*tool, sys.executable, "-c", STEPS + "run(100)", name]
        done = self.run("sanitizer", name, command, SMALL_JAX, RIVAL_SECONDS)
        found = re.findall(r"LEAK SUMMARY: ([\d,]+) bytes leaked", done.stdout)
        if done.returncode or not found:
            return _scored(name, None), "timed out" if done.returncode in (124, -9) else "crashed"
        leaked = sum(int(size.replace(",", "")) for size in found)
        return _scored(name, leaked > 0), f"{leaked:,} bytes leaked"

    def torch_check(self, name: str) -> tuple[bool | None, str]:
        """A warning counts as finding the leak."""
        command = [sys.executable, "-c", STEPS + TORCH_CHECK, name]
        printed = self.run("torch", name, command, limit=2 * RIVAL_SECONDS).stdout
        said = found[1] if (found := re.search(r"verdict: (\w+)", printed)) else "crashed"
        return _scored(name, {"fails": True, "warns": True, "passes": False}.get(said)), said


def _run_in_session(command: list, folder: Path, variables: dict[str, str]):
    """What outlives the command is killed, and is not waited for as it would be through a pipe."""
    files = folder / "stdout", folder / "stderr"
    with files[0].open("w") as out, files[1].open("w") as err:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=out, stderr=err, start_new_session=True
        )
    code = process.wait()
    subprocess.run(["pkill", "-KILL", "--session", str(process.pid)], check=False)
    texts = (file.read_text(errors="replace") for file in files)
    return subprocess.CompletedProcess(command, code, *texts)


def _scored(name: str, leaks: bool | None) -> bool | None:
    return None if LEAKS[name] is None else leaks == LEAKS[name]


def overhead(seconds: float = 10) -> tuple[bool, str]:
    """A training step with the CUDA counts and the pool's reading, against one without.

    Two like processes differ by more than that, and so do two moments. So one process attaches and
    detaches the meters in short turns.
    """
    setting = Setting(str(toolkit()), Job())
    if not (counting := Counts(setting).variables()):
        return False, "CUPTI was not found"
    command = [sys.executable, "-c", STEPS + TIMED, "clean_train", str(seconds)]
    variables = os.environ | counting | {"LD_PRELOAD": setting.library}
    printed = subprocess.check_output(command, env=variables, text=True)
    turns = [[float(word) for word in line.split()] for line in printed.splitlines()]
    low, cost, high = statistics.quantiles(metered / plain - 1 for metered, plain in turns)
    said = f"{cost:+.1%} of {statistics.median(plain for _, plain in turns) * 1e6:.0f} us"
    return cost <= MOST_OVERHEAD, f"{said} ({len(turns)} turns, quartiles {low:+.1%} {high:+.1%})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for 'PART CASE'")
    parser.add_argument("--logs", type=Path, default=Path("reports/gpu"))
    parser.add_argument("--limit", type=float, default=300, help="seconds for one case")
    args = parser.parse_args()
    args.logs.mkdir(parents=True, exist_ok=True)
    bench, start = Bench(args.logs.absolute(), args.limit, args.only), time.monotonic()
    with_torch = [
        name for name in LEAKS if "import torch" in (WORKLOADS / f"{name}.py").read_text()
    ]
    slow_first = sorted(LEAKS, key=lambda name: not re.search("jax|real|^clean_", name))
    ours = {
        bench.explain: CULPRITS,
        bench.check: slow_first,
        bench.profiled: ["torch_profiler", "jax_profiler"],
        bench.survey: ["torch_tests"],
    }
    rivals = {bench.torch_check: with_torch, bench.sanitizer: slow_first}
    scores: dict[str, list[bool]] = {}

    def note(part: str, name: str, right: bool | None, said: str) -> None:
        scores.setdefault(part, []).extend([] if right is None else [right])
        mark = {True: "ok", False: "WRONG", None: "-"}[right]
        print(f"{time.monotonic() - start:4.0f} s {mark:<6}{part:<12}{name:<22}{said}", flush=True)

    with ThreadPoolExecutor(4 * len(LEAKS)) as pool:
        tasks = [
            pool.submit(lambda p=part, n=name: note(p.__name__, n, *p(n)))
            for part, names in (ours | rivals).items()
            for name in names
            if re.search(args.only, f"{part.__name__} {name}")
        ]
    for task in tasks:
        task.result()
    if re.search(args.only, "overhead clean_train"):
        note("overhead", "clean_train", *overhead())
    for part, marks in scores.items():
        print(f"{part}: {sum(marks)} of {len(marks)} right")
    theirs = {part.__name__ for part in rivals}
    return int(not all(all(marks) for part, marks in scores.items() if part not in theirs))


if __name__ == "__main__":
    sys.exit(main())
