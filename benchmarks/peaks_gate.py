"""The gate with `peak-limit: 10%`: two rises must fail, and a commit against itself must pass."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library

SOURCE = """\
import functools, itertools, random, threading

TABLE = b"x" * ({held} << 20)
NUMBERS = itertools.count()
cached = functools.lru_cache(200)(lambda number: bytes(20_000))


def brief():
    bytes({step} << 20)[0]


def uneven():
    cached(next(NUMBERS))
    cycle = [bytes(random.randrange(20_000))]
    cycle.append(cycle)
    thread = threading.Thread(target=bytearray, args=[random.randrange(1 << 20)])
    thread.start()
    thread.join()
"""
TESTS = "import tiny\n" + "".join(f"def test_{n}(): tiny.{n}()\n" for n in ("brief", "uneven"))
MATRIX = "peak-limit: 10%\nlibraries:\n  tiny: {versions: [.], tests: [test_tiny.py]}\n"


def compare(folder: Path, *options: str, step: int = 8, held: int = 40) -> tuple[int, str]:
    (folder / library.SOURCE).write_text(SOURCE.format(step=step, held=held))
    command = [sys.executable, "-m", "leakmatrix", "compare", "HEAD", "--runner=local", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout or done.stderr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="of the commit against itself")
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that only spin")
    parser.add_argument("--no-rises", action="store_true", help="leave the two rises out")
    args, missed, passed = parser.parse_args(), 0, 0
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        library.create(folder := Path(name))
        files = {library.SOURCE: SOURCE.format(step=8, held=40), "test_tiny.py": TESTS}
        library.commit(folder, files | {"matrix.yaml": MATRIX})
        for change in () if args.no_rises else ({"step": 10}, {"held": 104}):
            code, said = compare(folder, "--quick", **change)
            print(f"{change}: exit {code}{said}", flush=True)
            missed += code != 1 or "larger peak" not in said
        for _ in range(args.busy):
            spin = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spin.kill)
        for run in range(1, args.runs + 1):
            code, said = compare(folder, "--quick", "--fresh")
            is_quiet = not (code or "peak" in said)
            passed += is_quiet
            details = "" if is_quiet else said
            print(f"run {run}: exit {code}, load {os.getloadavg()[0]:.1f}{details}", flush=True)
    print(f"{passed} of {args.runs} passed and told of no peak, each with both sides measured anew")
    return int(missed or passed < args.runs)


if __name__ == "__main__":
    sys.exit(main())
