"""Time `leakmatrix plan`, start-up included, on 1,000 and 10,000 cells."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 5


def matrix(libraries: int) -> str:
    """100 cells, one exclusion and one known leak for each library."""
    names = [f"library{number}" for number in range(libraries)]
    versions = [f"1.{minor}" for minor in range(11)]
    document = {
        "drivers": ["535", "550", "565", "580"],
        "icds": ["nvidia", "pocl-cuda", "pocl-pthreads@6.0", "pocl-pthreads@7.1"],
        "libraries": {name: {"versions": versions, "scenarios": "loop.py"} for name in names},
        "exclude": [{"library": name, "version": "<1.1"} for name in names],
        "known-leaks": [{"scenario": "loop", "library": name, "driver": "580"} for name in names],
    }
    return json.dumps(document, indent=1)


def seconds(folder: Path, *options: str) -> float:
    command = [sys.executable, "-m", "leakmatrix", "plan", *options]
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    print(f"median of {REPEATS}   1,000 cells  10,000 cells  ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "loop.py").write_text("def step(): pass\n")
        for options in ((), ("--json",)):
            times = []
            for libraries in (10, 100):
                (folder / "matrix.yaml").write_text(matrix(libraries))
                times.append(seconds(folder, *options))
            small, large = times
            label = " ".join(("plan", *options))
            print(f"{label:12} {small:10.2f} s {large:11.2f} s {large / small:6.1f}")


if __name__ == "__main__":
    main()
