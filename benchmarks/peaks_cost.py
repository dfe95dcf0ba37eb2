"""What peaks add to the time of the 48 labelled workloads. It exits 1 if that is over 3%.

A copy of the source has the marks cut out. The two take turns on each workload, and change places
from one workload to the next.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
from pathlib import Path

from verdict import HERE, OURS, labelled, timed

import leakmatrix

MOST = 0.03
CUTS = {  # a file, a text in it, and what stands there without peaks
    "probe/sources/scenario.py": ("self._is_as_written = True", "self._is_as_written = False"),
    "probe/native/blocks.c": ("block && sees_blocks ?", "0 ?"),
    "probe/native/marks.c": ("int64_t change) {", "int64_t change) { return;"),
    "probe/worker/inside.py": ("self.pools.follow()", "return {}"),
}


def copy(folder: Path, cuts: dict[str, tuple[str, str]]) -> str:
    package = shutil.copytree(Path(leakmatrix.__file__).parent, folder / "leakmatrix")
    for name, (old, new) in cuts.items():
        if old not in (text := (package / name).read_text()):
            sys.exit(f"{name} no longer holds {old!r}")
        (package / name).write_text(text.replace(old, new))
    return str(folder)


def seconds(source: str, file: Path, flags: list[str]) -> tuple[float, float, bool]:
    """By the clock and of the processor, and whether it gave a peak."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done, took = timed(*OURS, "check", *flags, str(file), PYTHONPATH=source)
    if not done.stdout:
        sys.exit(done.stderr)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return took, used, "peak: " in done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time the quick pass")
    flags = ["--quick"] * parser.parse_args().quick
    totals = {"with": [0.0, 0.0, 0], "without": [0.0, 0.0, 0]}
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name, "workload.py")
        sources = {"with": copy(folder / "a", {}), "without": copy(folder / "b", CUTS)}
        file.write_text("import numpy, pyopencl\ndef step(): pass")
        for source in sources.values():  # untimed, to fill the caches
            seconds(source, file, ["--quick"])
        for number, workload in enumerate(labelled(HERE / "workloads/basic")):
            file.write_text(workload.source)
            found = {
                s: seconds(sources[s], file, flags) for s in sorted(sources, reverse=number % 2)
            }
            for side, figures in found.items():
                totals[side] = [a + b for a, b in zip(totals[side], figures, strict=True)]
            print(
                f"{found['with'][0]:6.2f} {found['without'][0]:6.2f} s {workload.name}", flush=True
            )
    for side, (took, used, peaks) in totals.items():
        print(f"{side} peaks: {took:.1f} s, {used:.1f} s of the processor; {peaks} gave a peak")
    by_clock, by_processor = (totals["with"][at] / totals["without"][at] - 1 for at in (0, 1))
    print(f"Peaks add {by_clock:+.1%}, and {by_processor:+.1%} of the processor's time.")
    print(f"The load was {os.getloadavg()[0]:.1f}.")
    return int(by_clock > MOST)


if __name__ == "__main__":
    sys.exit(main())
