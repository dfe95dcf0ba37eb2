"""Record cells in little time: a quick pass, then the full verdict for what may leak.

Cells run side by side, on one card too. That needs a driver that tells each process's memory apart.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from leakmatrix.results import store

# Each gets a lock folder of its own, or they would take turns at the card.
LEAKMATRIX = """\
import pathlib, sys
from leakmatrix import cli
from leakmatrix.runners import gpus
gpus.LOCKS = pathlib.Path(sys.argv.pop(1))
sys.exit(cli.main())
"""


def record(out: Path, options: list[str]) -> list[list[str]]:
    """Run one cell, and keep its result. Gives the options of the runs that must follow."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", LEAKMATRIX, folder, "run", "--record", "--out", folder]
        done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        found = [store.load(path) for path in Path(folder).glob(f"*/*{store.SUFFIX}")]
        # These two serve only resuming, and may name this machine's folders.
        files = [replace(result, inputs={}, imports={}).save(out) for result in found]
    outcomes = [o for result in found for o in result.outcomes if o.control_of is None]
    doubtful = [o for o in outcomes if o.verdict not in ("clean", "skipped")]
    print(
        f"{' '.join(file.name for file in files) or done.stderr}: {len(outcomes)} in "
        f"{time.monotonic() - started:.0f} s",
        *(f"\n  {o.scenario}: {o.verdict} {o.reason[:200]}" for o in doubtful),
        flush=True,
    )
    if options[-1] != "--quick":
        return []
    known = {name for result in found for name in result.known}  # may be below a quick pass's reach
    judged = [o.scenario for o in outcomes if o.quick and o.scenario in known]
    return [[*options[:-1], f"--only=scenario={name}"] for name in judged]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("-f", "--file", default="matrix.yaml")
    parser.add_argument("--only", action="append", default=[], metavar="AXIS=VALUE")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("more", nargs="*", help="further options of `leakmatrix run`")
    args = parser.parse_intermixed_args()
    args.out.mkdir(parents=True, exist_ok=True)
    plan = [sys.executable, "-m", "leakmatrix", "plan", "--json", "-f", args.file]
    cells = json.loads(subprocess.check_output([*plan, *(f"--only={o}" for o in args.only)]))
    common = ["-f", args.file, "--jobs=1", *args.more]
    with ThreadPoolExecutor(args.jobs) as pool:
        waiting = [[*common, f"--only=cell={c['id']}", "--quick"] for c in cells if not c["reason"]]
        running = set()
        while running := running | {pool.submit(record, args.out, each) for each in waiting}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            waiting = [options for task in done for options in task.result()]


if __name__ == "__main__":
    main()
