"""How long `explain` takes, as a multiple of `check` on the same leak. The aim is at most 3."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = ("python_list", "malloc_1k", "refcount", "fds", "cl_buffers", "cl_events")


def seconds(*arguments: object) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "leakmatrix", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 1:
        sys.exit(f"{arguments[1]} showed no leak:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started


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
        print(
            f"{file.stem:30} check {check:6.1f} s, explain {explain:6.1f} s: {explain / check:.1f}"
        )


if __name__ == "__main__":
    main()
