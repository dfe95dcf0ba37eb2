"""The public reports as plain programs: each must get the answer that its scenario gets.

The Go and C++ models need go, g++, OpenCL's headers and an ICD on this machine.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "benchmarks/workloads/reports"
PYOPENCL = "--library pyopencl --versions 2026.1.5 --icd pocl-pthreads@6.0 pocl-pthreads@7.1"
# The options of `run`, and the verdict in each cell.
RUNS = {
    "context_with_svm.py": (PYOPENCL, ["leak", "clean"]),
    "context_with_kernel.py": (PYOPENCL, ["leak", "leak"]),
    "moving_slice.ipynb": (
        "--library tinygrad --versions 0.12.0 --icd pocl-pthreads@7.1",
        ["leak"],
    ),
    "export_fp8.py": (
        "--library conda:pytorch-cpu --versions 2.9.1 2.10.0 --conda-with nomkl",
        ["leak", "clean"],
    ),
}
# The command that builds a model, and the verdict with each of its options.
MODELS = {
    "ztensor": (
        "go build -o {} scenarios/ztensor/main.go",
        {"-alone": "leak", "-alone -side=256": "leak", "-alone -reuse": "clean"},
    ),
    "arrayfire": (
        "g++ -pthread -o {} scenarios/arrayfire/opencl.cpp -lOpenCL",
        {"--alone": "clean"},
    ),
}
# The releases of scipy that `bisect` must name.
BISECTIONS = {"scipy_nnls.py": {"1.16.2"}, "scipy_griddata_peak.py": {"1.12.0", "1.14.0"}}


def leakmatrix(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "leakmatrix", *map(str, arguments)]
    return subprocess.run(command, cwd=REPORTS, stdout=subprocess.PIPE, text=True)


def run(name: str, out: Path) -> bool:
    options, expected = RUNS[name]
    print(leakmatrix("run", name, *options.split(), "--runner=local", "--out", out).stdout)
    rows = json.loads((out / "table.json").read_text())["results"]
    return [row["verdict"] for row in rows] == expected


def watch(name: str, out: Path) -> bool:
    build, expected = MODELS[name]
    subprocess.run([word.format(out / name) for word in build.split()], cwd=ROOT, check=True)
    found = {}
    for options in expected:
        done = leakmatrix(
            "watch", "--for=20", "--out", out, "--", out / name, *shlex.split(options)
        )
        print(done.stdout)
        found[options] = {0: "clean", 1: "leak"}.get(done.returncode)
    return found == expected


def bisect(name: str, out: Path) -> bool:
    done = leakmatrix("bisect", name, "--library=scipy", "--runner=local", "--json")
    answer = json.loads(done.stdout)
    print(answer["builds"], "releases,", len(answer["results"]), "runs:", answer["changes"])
    return BISECTIONS[name] <= {change["after"] for change in answer["changes"]}


def main() -> None:
    ways = (
        dict.fromkeys(RUNS, run) | dict.fromkeys(MODELS, watch) | dict.fromkeys(BISECTIONS, bisect)
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(ways)}")
    wrong = 0
    for name in parser.parse_args().names or ways:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as out:
            is_right = ways[name](name, Path(out))
        wrong += not is_right
        print(f"{name}: {'right' if is_right else 'WRONG'} ({time.monotonic() - started:.0f} s)\n")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
