"""The gate on 50 of pyopencl's own tests and two ICDs, timed with the base kept.

Compiling is not timed, nor is the run that measures the base. --leak instead plants a one-word leak
in pyopencl's C++, and checks that the gate fails for it, and passes its fix and a bystander.
--late plants one that starts at the 500th call.
"""

import argparse
import json
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from gate_trivial import OURS, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library
from trees import git, write

VERSION = "2026.1.5"
TESTS = "test/test_wrapper.py, test/test_enqueue_copy.py"
FIFTY = "not test_compile_link"  # PoCL takes over a second for each run of that one
SOUND = "PYOPENCL_CALL_GUARDED_CLEANUP(clReleaseMemObject, (m_mem))"
LATE = """

_barrier, _calls, _kept = enqueue_barrier, __import__("itertools").count(1), []


def enqueue_barrier(queue, wait_for=None):
    event = _barrier(queue, wait_for)
    if next(_calls) >= 500:
        _kept.append(event)
    return event
"""


def create(top):
    library.from_sdist(top, "pyopencl", VERSION)
    timed(OURS, top, "init")
    matrix = (top / "matrix.yaml").read_text().replace("tests: [test]", f"tests: [{TESTS}]")
    matrix = re.sub(r"(?m)^peak-limit:.*\n", "", matrix)  # which an older leakmatrix refuses
    library.commit(top, {"matrix.yaml": matrix})


def gate(top, where, what, base, chosen, codes=(0,), program=OURS):
    timed(program, top, "build", *where)
    run = timed(program, top, "compare", base, "--tier=pr", *where, "-k", chosen, codes=codes)
    results = json.loads((top / "reports/compare/table.json").read_text())["results"]
    tests = len({result["scenario"] for result in results})
    steps = sorted(result["steps"] for result in results if result["steps"])
    print(
        f"{what}: {tests} tests, base {'kept' if 'were kept' in run.said else 'measured'},"
        f" {run.seconds:.0f} s, {run.processor:.0f} processor s; steps of a test: at least"
        f" {steps[0]}, median {steps[len(steps) // 2]}. {run.said.splitlines()[-1]}",
        flush=True,
    )
    return run


def with_base_kept(top, where, chosen, program, is_new):
    """A run that could not tell is timed too. What it could not tell of the base is not kept."""
    for what in ["the first push"] * is_new + ["a later push"]:
        run = gate(top, where, f"{program[-1]}, {what}", "main", chosen, (0, 3), program)
    return run


def sample(top, every):
    if every == 1:
        return FIFTY
    texts = ((top / file).read_text() for file in TESTS.split(", "))
    names = re.findall(r"(?m)^def (test_\w+)", "\n".join(texts))
    return f"({' or '.join(names[::every])}) and {FIFTY}"


def late(top, where):
    module = "pyopencl/__init__.py"
    library.commit(top, {module: (top / module).read_text() + LATE})
    gate(
        top, where, "a leak from the 500th call", "main", "test_enqueue_barrier_marker", codes=(1,)
    )


def planted(top, where):
    header, chosen = "src/wrap_cl.hpp", "test_copy_buffer and not rect"
    sound = (top / header).read_text()
    library.commit(top, {header: sound.replace(SOUND, SOUND.replace("Release", "Retain"))})
    said = gate(top, where, "a leak", "main", chosen, codes=(1,)).said
    explain = re.findall(r"\$ leakmatrix (explain .*)", said)[-1]
    if "pyopencl::" not in timed(OURS, top, *shlex.split(explain), codes=(1,)).said:
        sys.exit("explain showed no frame of pyopencl")
    write(top, {".github/note": "This leaves the leak alone."})
    gate(top, where, "a bystander", "HEAD", chosen)
    write(top, {header: sound})
    if "fixed in 1 scenario" not in gate(top, where, "its fix", "HEAD", chosen).said:
        sys.exit("the fix was not named")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leak", action="store_true")
    parser.add_argument("--late", action="store_true")
    parser.add_argument("--against", metavar="EXE", help="another leakmatrix to compare with")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each N-th test")
    parser.add_argument("--icd", help="only this one")
    parser.add_argument("--runner", default="auto")
    parser.add_argument("--keep", type=Path, help="make the repository here, or push to it again")
    args = parser.parse_args()
    where = [f"--runner={args.runner}", *[f"--only=icd={args.icd}"] * bool(args.icd)]
    with tempfile.TemporaryDirectory() as folder:
        top = args.keep.absolute() if args.keep else Path(folder, "pyopencl")
        if is_new := not top.exists():
            create(top)
        git(top, "switch", "--quiet", "--detach", "main")
        if args.leak:
            try:
                planted(top, where)
            finally:
                git(top, "restore", "src")
        elif args.late:
            late(top, where)
        else:
            ours = with_base_kept(top, where, chosen := sample(top, args.every), OURS, is_new)
            if args.against:
                shutil.rmtree(top / "reports")  # in a format that an older one cannot read
                other = with_base_kept(top, where, chosen, [args.against], is_new)
                print(
                    f"The other takes {other.seconds / ours.seconds:.2f} times as long,"
                    f" and {other.processor / ours.processor:.2f} times the processor time"
                )


if __name__ == "__main__":
    main()
