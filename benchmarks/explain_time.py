"""How long `explain` takes, as a multiple of `check` on the same leak. The aim is at most 3."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = ("python_list", "malloc_1k", "refcount", "fds", "cl_buffers", "cl_events")


def seconds(*arguments: object) -> tuple[float, float]:
    """On the clock, and of the processors, which other work disturbs less."""
    before = os.times()
    command = [sys.executable, "-m", "leakmatrix", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 1:
        sys.exit(f"{arguments[1]} showed no leak:\n{done.stdout}{done.stderr}")
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: six of the workloads")
    parser.add_argument("--python", default=sys.executable)
    args = parser.parse_args()
    own = [Path(__file__).parent / "workloads/basic" / f"leak_{name}.py" for name in WORKLOADS]
    for file in args.files or own:
        check = seconds("check", file, "--python", args.python)
        with tempfile.TemporaryDirectory() as out:
            explain = seconds("explain", file, "--python", args.python, "--out", out)
        ratios = (
            f"{kind} {explain[at]:5.1f} s / {check[at]:5.1f} s = {explain[at] / check[at]:.1f}"
            for at, kind in enumerate(("clock", "processor"))
        )
        print(f"{file.stem:20}", "; ".join(ratios), flush=True)


if __name__ == "__main__":
    main()
