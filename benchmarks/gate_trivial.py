"""The gate on 500 trivial tests, with both sides measured, beside another leakmatrix.

Building is not timed. --sample has the other one judge only so many of the tests, and its time for
all is then worked out from that run and from a run on a few.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library

OURS = [sys.executable, "-m", "leakmatrix"]
MATRIX = "libraries:\n  tiny: {versions: [.], tests: [tests]}\n"
TEST = "\n\ndef test_{:04}():\n    assert tiny.work() is None\n"
FEW = 4


class Run(NamedTuple):
    seconds: float
    processor: float
    said: str


def timed(program, top, *arguments, codes=(0,)):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run([*program, *arguments], cwd=top, capture_output=True, text=True)
    seconds, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in codes:
        sys.exit(f"{done.stderr}{done.stdout}\n{arguments[0]} gave {done.returncode}, not {codes}")
    return Run(seconds, sum(after[:2]) - sum(before[:2]), done.stdout)


def gate(program, top, count):
    chosen = " or ".join(f"test_{number:04}" for number in range(count))
    options = "--tier=pr", "--runner=local", "--fresh", "-k", chosen
    times = timed(program, top, "compare", "main", *options)[:2]
    results = json.loads((top / "reports/compare/table.json").read_text())["results"]
    if [result["verdict"] for result in results] != ["clean"] * count:
        sys.exit(f"not all of the {count} tests were judged clean")
    steps = sorted(result["steps"] for result in results)
    print(
        f"{program[-1]}: {count} tests in {times[0]:.1f} s, {times[1]:.1f} processor s;"
        f" steps of a test: at least {steps[0]}, median {steps[count // 2]}",
        flush=True,
    )
    return times


def for_all(program, top, sample, count):
    gate(program, top, 1)  # which builds both sides
    if sample >= count:
        return gate(program, top, count)
    few, some = gate(program, top, FEW), gate(program, top, sample)
    return [a + (b - a) * (count - FEW) / (sample - FEW) for a, b in zip(few, some, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=500)
    parser.add_argument("--files", type=int, default=5)
    parser.add_argument("--against", metavar="EXE", help="another leakmatrix to compare with")
    parser.add_argument("--sample", type=int, default=50, help="tests for that one")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        top, files = Path(folder), {"matrix.yaml": MATRIX}
        for number in range(args.tests):
            name = f"tests/test_part{number % args.files}.py"
            files[name] = files.get(name, "import tiny\n") + TEST.format(number)
        library.create(top, work=0)
        library.commit(top, files)
        (top / library.SOURCE).write_text(library.source(work=0, other=0))
        ours = for_all(OURS, top, args.tests, args.tests)
        if args.against:
            other = for_all([args.against], top, args.sample, args.tests)
            print(
                f"For {args.tests} tests the other takes {other[0]:.0f} s and {other[1]:.0f}"
                f" processor s: {other[0] / ours[0]:.1f} and {other[1] / ours[1]:.1f} times as long"
            )


if __name__ == "__main__":
    main()
