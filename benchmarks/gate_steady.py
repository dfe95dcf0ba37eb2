"""Compares a leaking commit with itself again and again on a busy machine. Every run must pass."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library

UNEVEN = """\
import random

import tiny


def step():
    scratch = bytes(random.randrange(50_000))
    if random.random() < 0.1:
        tiny.KEPT.append(scratch[: random.randrange(2000)])
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that only spin")
    args = parser.parse_args()
    codes, rates = [], {}
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        for _ in range(args.busy):
            spin = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spin.kill)
        folder = Path(name)
        library.create(folder, small=16)
        library.commit(folder, {"scenarios/uneven.py": UNEVEN})
        for run in range(args.runs):
            command = [sys.executable, "-m", "leakmatrix", "compare", "HEAD", "--runner=local"]
            command += ["--fresh", *["--quick"] * (run % 2)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            codes.append(done.returncode)
            print(
                f"run {run + 1}: exit {done.returncode}, load {os.getloadavg()[0]:.1f}", flush=True
            )
            if done.returncode or "were kept" in done.stdout:
                sys.exit(done.stderr + done.stdout)
            for result in json.loads((folder / "reports/compare/table.json").read_text())[
                "results"
            ]:
                heap = [each["per_step"] for each in result["findings"] if each["meter"] == "heap"]
                rates.setdefault(result["scenario"], []).extend(heap)
    for scenario, seen in rates.items():
        print(f"{scenario}: leaked in {len(seen)} runs, {min(seen)} to {max(seen)} B per step")
    print(f"{codes.count(0)} of {args.runs} passed, each with both sides measured anew")


if __name__ == "__main__":
    main()
