"""Drops one Py_DECREF or free at a time from multidict's C code. The gate must fail for each.

The ten were drawn at random from the 130 such calls that six of its test files reach on Python 3.12
with an object that is not immortal. The gate runs as the Action does, on tests that reach them.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library
from trees import git

VERSION = "6.7.0"
CI = "test_multidict.py::TestCIMultiDict::test_"
AND = "test_multidict.py::TestMultiDict::test_and[c-cls0]"
FAULTS = {  # a line under multidict/, and a test that reaches it
    "_multidict.c:561": AND,
    "_multilib/htkeys.h:314": AND,
    "_multilib/views.h:306": f"{CI}items_case_insensitive_and[c-cls0-non-str]",
    "_multilib/views.h:460": f"{CI}items_case_insensitive_parse_item[c-cls0-not-2-elems]",
    "_multilib/views.h:553": f"{CI}items_case_insensitive_ror[c-cls0]",
    "_multilib/views.h:657": f"{CI}items_case_insensitive_rxor[c-cls0]",
    "_multilib/views.h:944": "test_mutable_multidict.py::TestCIMutableMultiDict::test_copy[c]",
    "_multilib/views.h:969": f"{CI}items_case_insensitive_isdisjoint[c-cls0-non-str]",
    "_multilib/views.h:1144": AND,
    "_multilib/views.h:1406": f"{CI}keys_case_insensitive_rxor[c-cls0-non-str]",
}
MATRIX = """\
python: "3.12"
libraries:
  multidict:
    versions: [.]
    with: [pytest, pytest-cov]
    tests: %s
"""


def create(top):
    library.from_sdist(top, "multidict", VERSION)
    tests = json.dumps(sorted({f"tests/{test}" for test in FAULTS.values()}))
    library.commit(top, {"matrix.yaml": MATRIX % tests})


def drop(top, place):
    name, number = place.split(":")
    lines = (file := top / "multidict" / name).read_text().split("\n")
    line = re.sub(r"Py_CLEAR\((.*)\)", r"\1 = NULL", lines[int(number) - 1])
    lines[int(number) - 1] = re.sub(r"Py_X?DECREF|PyMem_Free", "(void)", line)
    file.write_text("\n".join(lines))
    git(top, "commit", "--quiet", "--all", "--message", f"Drop {place}")  # fails if nothing changed


def gate(top, what, runner):
    started = time.monotonic()
    command = [sys.executable, "-m", "leakmatrix", "compare", "main", "--tier=pr", runner]
    done = subprocess.run(command, cwd=top, capture_output=True, text=True)
    found = re.search(r"▲ (new leak|worse); (.*)", done.stdout)
    said = found[2] if found else done.stdout or done.stderr
    print(
        f"{what}: exit {done.returncode} in {time.monotonic() - started:.0f} s: {said}", flush=True
    )
    return done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", default=FAULTS, help="default: all ten")
    parser.add_argument("--runner", default="local")
    parser.add_argument("--keep", type=Path, help="make the repository here, or use it again")
    args = parser.parse_args()
    runner, caught = f"--runner={args.runner}", 0
    with tempfile.TemporaryDirectory() as folder:
        top = args.keep.absolute() if args.keep else Path(folder, "multidict")
        if not top.exists():
            create(top)
            if gate(top, "no change", runner):
                sys.exit("the gate does not pass the library as it is")
        for place in args.places:
            git(top, "switch", "--quiet", "--detach", "main")
            drop(top, place)
            caught += gate(top, place, runner) == 1
    print(f"{caught} of {len(args.places)} failed the gate")
    sys.exit(caught < len(args.places))


if __name__ == "__main__":
    main()
