"""A GoogleTest binary that forgets cudaFree in one test, beside compute-sanitizer.

It needs an NVIDIA card, nvcc and GoogleTest's sources; --cpu rehearses it with g++ and malloc.
It exits 1 unless that row alone leaks, and `explain` names the function.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).parent.absolute() / "workloads/gtest/vectors.cu"
TRUTH = {"Vectors.RoundTrip": "clean", "Vectors.Sum": "clean", "Vectors.Scaled": "leak"}
CULPRIT = "vectors::scaled"


def timed(command, folder, limit=70):
    started = time.monotonic()
    limited = ["timeout", str(limit), *command]
    done = subprocess.run(limited, cwd=folder, text=True, capture_output=True)
    seconds, text = time.monotonic() - started, done.stdout + done.stderr
    print(f"\n$ {shlex.join(command)}  # exit {done.returncode}, {seconds:.1f} s\n{text[-2500:]}")
    return text, seconds


def build(gtest, folder, on_cpu):
    root = next(file.parents[1] for file in gtest.absolute().rglob("src/gtest-all.cc"))
    includes = [f"-I{root}", f"-I{root}/include"]
    own = ["g++", "-x", "c++", "-g"] if on_cpu else ["nvcc", "-g", "-arch=native"]
    parts = [
        ["g++", root / "src/gtest-all.cc"],
        ["g++", root / "src/gtest_main.cc"],
        [*own, SOURCE],
    ]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda part: subprocess.check_call([*part, *includes, "-c"], cwd=folder), parts
            )
        )
    link = [own[0], "vectors.o", "gtest-all.o", "gtest_main.o", "-lpthread", "-o", "tests"]
    subprocess.check_call(link, cwd=folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtest", type=Path, help="GoogleTest's sources, as in /usr/src/googletest")
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    ours, here = [sys.executable, "-m", "leakmatrix"], ["--python", sys.executable]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(args.gtest, folder, args.cpu)
        library = {"gpu": not args.cpu, "suites": [{"kind": "gtest", "path": "tests"}]}
        (folder / "matrix.yaml").write_text(json.dumps({"libraries": {"vectors": library}}))

        _, bare = timed(["./tests"], folder)
        if sanitizer := not args.cpu and shutil.which("compute-sanitizer"):
            said, theirs = timed([sanitizer, "--leak-check", "full", "./tests"], folder)
            leaks = re.findall(r"Leaked ([\d,]+) bytes", said)
            print(f"compute-sanitizer: leaks of {leaks} bytes; names {CULPRIT}: {CULPRIT in said}")
            print(f"compute-sanitizer took {theirs:.1f} s, where the binary takes {bare:.1f} s")

        _, seconds = timed([*ours, "run", "--quick", *here], folder)
        [result] = folder.glob("reports/latest/**/*.leakmatrix.json")
        outcomes = json.loads(result.read_text())["outcomes"]
        for each in outcomes:
            rates = {f["meter"]: f["per_step"] for f in each.get("findings", ())}
            print(each["scenario"], each["verdict"], rates, each.get("reason", ""))
            print(
                f"  {each.get('steps')} steps, {each.get('seconds')} s, reach {each.get('reach')}"
            )
            if each["verdict"] != TRUTH.get(each["scenario"]):
                print(each.get("log", "")[-800:])
        explained, more = timed([*ours, "explain", "Vectors.Scaled", *here], folder)

    is_right = {each["scenario"]: each["verdict"] for each in outcomes} == TRUTH
    print(f"leakmatrix: that row alone: {is_right}; names {CULPRIT}: {CULPRIT in explained}")
    print(f"leakmatrix took {seconds:.1f} s for the verdicts, and {more:.1f} s to explain")
    return 0 if is_right and CULPRIT in explained else 1


if __name__ == "__main__":
    sys.exit(main())
