"""The meters on their hard workloads, or with --cost what they add to the CPU time of the others.

See docs/verdict.md and docs/timings.md.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from verdict_traces import ALLOWED

import leakmatrix

HERE = Path(__file__).parent
# Without these, the meters are those of threads, descriptors, host memory, OpenCL and the card.
FURTHER = ("meters/arenas.py", "meters/files.py", "meters/inside.py", "native/journal.c")
NOTHING_INSIDE = (
    "class Inside:\n    def __init__(self, step): pass\n    def read(self): return {}\n"
)


def check(path: Path, **variables: str) -> tuple[dict, float]:
    """The outcome, and the CPU seconds of all the processes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "leakmatrix", "check", str(path), "--json"]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout)[0], sum(
        resource.getrusage(resource.RUSAGE_CHILDREN)[:2]
    ) - before


def is_right(path: Path, outcome: dict) -> bool:
    return outcome["verdict"] in ALLOWED[path.stem.partition("_")[0]]


def describe(path: Path, outcome: dict) -> str:
    rates = ", ".join(f"{each['per_step']:g} {each['meter']}" for each in outcome["findings"])
    grade = "right" if is_right(path, outcome) else "WRONG"
    return f"{grade}  {path.stem:40} {outcome['verdict']} {rates or outcome['reason']}"


def accuracy(paths: list[Path]) -> int:
    wrong = 0
    for path in paths:
        outcome, seconds = check(path)
        wrong += not is_right(path, outcome)
        print(f"{seconds:5.1f} s  {describe(path, outcome)}", flush=True)
    print(f"{len(paths) - wrong} of {len(paths)} right")
    return wrong


def cost(paths: list[Path]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        sides = [Path(folder, side, "leakmatrix") for side in ("all", "fewer")]
        for package in sides:
            shutil.copytree(Path(leakmatrix.__file__).parent, package)
        for name in FURTHER:
            (sides[1] / "probe" / name).unlink()
        (sides[1] / "probe/worker/inside.py").write_text(NOTHING_INSIDE)
        loop = sides[1] / "probe/worker/loop.py"
        loop.write_text(loop.read_text().replace("inside.pools.prove()", "{}, {}"))
        totals, wrong = [0.0, 0.0], 0
        for index, path in enumerate([paths[0], *paths]):
            runs = [check(path, PYTHONPATH=str(package.parent)) for package in sides]
            if index:  # the first run builds the toolkit
                totals = [total + seconds for total, (_, seconds) in zip(totals, runs, strict=True)]
                wrong += not is_right(path, runs[0][0])
                print(*(f"{s:5.2f} s" for _, s in runs), describe(path, runs[0][0]), flush=True)
    print(f"{totals[0]:.1f} s against {totals[1]:.1f} s: {totals[0] / totals[1]:.3f}")
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cost", action="store_true", help="on benchmarks/workloads")
    parser.add_argument("patterns", nargs="*", default=["*"], help="for the workloads' names")
    args = parser.parse_args()
    folder = HERE / ("workloads" if args.cost else "hard-workloads/meters")
    paths = [path for pattern in args.patterns for path in sorted(folder.glob(f"{pattern}.py"))]
    return bool((cost if args.cost else accuracy)(paths))


if __name__ == "__main__":
    sys.exit(main())
