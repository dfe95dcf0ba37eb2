"""Time `leakmatrix plan`, start-up included, on 1,000 and 10,000 cells."""

import json
import os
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


def seconds(folder: Path, *options: str) -> tuple[float, float]:
    """On the clock and on the processor."""
    command = [sys.executable, "-m", "leakmatrix", "plan", *options]
    clock, processor = [], []
    for _ in range(REPEATS):
        start, used = time.perf_counter(), sum(os.times()[:4])
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        clock.append(time.perf_counter() - start)
        processor.append(sum(os.times()[:4]) - used)
    return statistics.median(clock), statistics.median(processor)


def main() -> None:
    print(f"{f'median of {REPEATS}':23} 1,000 cells  10,000 cells  ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "loop.py").write_text("def step(): pass\n")
        for options in ((), ("--json",)):
            times = []
            for libraries in (10, 100):
                (folder / "matrix.yaml").write_text(matrix(libraries))
                times.append(seconds(folder, *options))
            for kind, small, large in zip(("clock", "processor"), *times, strict=True):
                label = " ".join(("plan", *options))
                print(f"{label:12} {kind:10} {small:9.2f} s {large:11.2f} s {large / small:6.1f}")


if __name__ == "__main__":
    main()
