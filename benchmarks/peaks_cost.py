"""What peaks add to the processor time of the 48 labelled workloads. It exits 1 over 3%.

A copy of the source has the marks cut out. The two judge each workload at the same time, so that
both meet the same machine.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from verdict import HERE, OURS, labelled

import leakmatrix

MOST = 0.03
CUTS = {  # a file, a text in it, and what stands there without peaks
    "probe/sources/scenario.py": ("self._is_as_written = True", "self._is_as_written = False"),
    "probe/native/blocks.c": ("block && sees_blocks ?", "0 ?"),
    "probe/native/marks.c": (" int64_t change) {", " int64_t change) { return;"),
    "probe/worker/inside.py": ("if not after_steps:", "if True:"),
    "probe/verdict/peaks.py": ("start, *steps = stretches", 'return {"peaks": {}}'),
}


def copy(folder: Path, cuts: dict[str, tuple[str, str]]) -> str:
    package = shutil.copytree(Path(leakmatrix.__file__).parent, folder / "leakmatrix")
    for name, (old, new) in cuts.items():
        if old not in (text := (package / name).read_text()):
            sys.exit(f"{name} no longer holds {old!r}")
        (package / name).write_text(text.replace(old, new))
    return str(folder)


def seconds(command: list[str], source: str) -> tuple[float, dict]:
    """Of the processor, in all of its processes."""
    variables = os.environ | {"PYTHONPATH": source}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile its imports
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        (result,) = json.load(process.stdout)
        return sum(os.wait4(process.pid, 0)[2][:2]), result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time the quick pass")
    flags, rows = ["--quick"] * parser.parse_args().quick, []
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as pool:
        folder, file = Path(name), Path(name, "workload.py")
        sources = copy(folder / "with", {}), copy(folder / "without", CUTS)

        check = partial(seconds, [*OURS, "check", *flags, "--json", str(file)])
        file.write_text("import numpy, pyopencl\ndef step(): pass")
        list(pool.map(check, sources))  # untimed, to fill the caches
        for workload in labelled(HERE / "workloads/basic"):
            file.write_text(workload.source)
            (ours, result), (bare, without) = pool.map(check, sources)
            if "error" in (result["verdict"], without["verdict"]) or without["peaks"]:
                sys.exit(f"{workload.name}: {result}\n{without}")
            rows.append((ours, bare))
            print(f"{ours:6.2f} s {bare:6.2f} s {workload.name}", flush=True)
    ours, bare = map(sum, zip(*rows, strict=True))
    usual = statistics.median(a / b for a, b in rows)
    print(f"{ours:.1f} s with peaks and {bare:.1f} s without: {ours / bare - 1:+.1%}.")
    print(f"The median workload: {usual - 1:+.1%}. The load was {os.getloadavg()[0]:.1f}.")
    return int(ours / bare - 1 > MOST)


if __name__ == "__main__":
    sys.exit(main())
