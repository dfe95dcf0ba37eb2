"""The gate on 50 of pyopencl's own tests and two ICDs, timed with the base kept.

Compiling is not timed, nor is the run that measures the base. --leak instead plants a one-word leak
in pyopencl's C++, and checks that the gate fails for it, and passes its fix and a bystander.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library
from trees import git, write

VERSION = "2026.1.5"
TESTS = "test/test_wrapper.py, test/test_enqueue_copy.py"
FIFTY = "not test_compile_link"  # PoCL takes over a second for each run of that one
SOUND = "PYOPENCL_CALL_GUARDED_CLEANUP(clReleaseMemObject, (m_mem))"


def create(top):
    library.from_sdist(top, "pyopencl", VERSION)
    leakmatrix(top, "init")
    matrix = (top / "matrix.yaml").read_text().replace("tests: [test]", f"tests: [{TESTS}]")
    library.commit(top, {"matrix.yaml": matrix})


def leakmatrix(top, *arguments, code=0):
    command = [sys.executable, "-m", "leakmatrix", *arguments]
    done = subprocess.run(command, cwd=top, capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{done.stderr}{done.stdout}\n{arguments[0]} gave {done.returncode}, not {code}")
    return done.stdout


def gate(top, runner, what, base, chosen, code=0):
    leakmatrix(top, "build", runner)
    started = time.monotonic()
    said = leakmatrix(top, "compare", base, "--tier=pr", runner, "-k", chosen, code=code)
    seconds = time.monotonic() - started
    results = json.loads((top / "reports/compare/table.json").read_text())["results"]
    tests = len({result["scenario"] for result in results})
    kept = "kept" if "were kept" in said else "measured"
    print(f"{what}: {tests} tests, base {kept}, {seconds:.0f} s: {said.splitlines()[-1]}")
    return said


def planted(top, runner):
    header, chosen = "src/wrap_cl.hpp", "test_copy_buffer and not rect"
    sound = (top / header).read_text()
    library.commit(top, {header: sound.replace(SOUND, SOUND.replace("Release", "Retain"))})
    said = gate(top, runner, "a leak", "main", chosen, code=1)
    explain = re.findall(r"\$ leakmatrix (explain .*)", said)[-1]
    if "pyopencl::" not in leakmatrix(top, *shlex.split(explain), code=1):
        sys.exit("explain showed no frame of pyopencl")
    write(top, {".github/note": "This leaves the leak alone."})
    gate(top, runner, "a bystander", "HEAD", chosen)
    write(top, {header: sound})
    if "fixed in 1 scenario" not in gate(top, runner, "its fix", "HEAD", chosen):
        sys.exit("the fix was not named")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leak", action="store_true")
    parser.add_argument("--runner", default="auto")
    parser.add_argument("--keep", type=Path, help="make the repository here, or use it again")
    args = parser.parse_args()
    runner = f"--runner={args.runner}"
    with tempfile.TemporaryDirectory() as folder:
        top = args.keep.absolute() if args.keep else Path(folder, "pyopencl")
        if not top.exists():
            create(top)
        git(top, "switch", "--quiet", "--detach", "main")
        if args.leak:
            try:
                planted(top, runner)
            finally:
                git(top, "restore", "src")
        elif "were kept" not in gate(top, runner, "a push", "main", FIFTY):
            gate(top, runner, "the next push", "main", FIFTY)


if __name__ == "__main__":
    main()
