"""Tests of a GPU framework that are forked from one import: are their verdicts right, and quicker?

Each file asks for the card while it is imported, as such files do, and so cannot be forked after
that. With no card, torch runs on the CPU.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

HEADS = {
    "torch": "import torch\nON = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
    "def new(count): return torch.ones(count, device=ON)\n",
    "cupy": "import cupy\nassert cupy.cuda.runtime.getDeviceCount()\n"
    "def new(count): return cupy.ones(count, 'float32')\n",
}
TESTS = """
KEPT = []
def test_clean_first(): assert float(new(1000).sum()) == 1000
def test_clean_and_large(): assert float(new(1 << 22)[0]) == 1
def test_leak(): KEPT.append(new(1 << 20))
def test_clean_last(): assert float(new(1000).sum()) == 1000
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=[*HEADS])
    wrong = 0
    for name in parser.parse_args().frameworks:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, f"test_{name}.py")).write_text(HEADS[name] + TESTS)
            command = [
                sys.executable,
                "-m",
                "leakmatrix",
                "check",
                f"{file}::",
                "--quick",
                "--json",
            ]
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        for row in json.loads(done.stdout):
            wrong += f"::test_{row['verdict']}" not in row["scenario"]
            meters = [finding["meter"] for finding in row["findings"]]
            print(
                f"{row['scenario']}: {row['verdict']} {meters} {row['reason']} after"
                f" {row['steps']} steps and {row['seconds']} s, peaks {row['peaks']}",
                flush=True,
            )
    return wrong


if __name__ == "__main__":
    sys.exit(main())
