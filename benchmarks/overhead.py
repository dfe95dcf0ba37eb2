"""What a run with nothing changed costs beyond its scenarios, and what side by side gains.

Our own time is the whole command's, start-up and report included, less the scenarios'. It stands
beside the time that the same environment takes to start an interpreter that does nothing.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from leakmatrix.matrix.loader import load
from leakmatrix.results import store
from leakmatrix.runners.choice import choose_runner
from leakmatrix.runners.launch import Launch

CELLS = 6
CLEAN = "def step():\n    sum(range(10))\n"
LEAK = "kept = []\ndef step():\n    kept.append(bytes(100))\n"


def write_project(folder: Path, icd: str) -> None:
    (folder / "clean.py").write_text(CLEAN)
    (folder / "leak.py").write_text(LEAK)
    library = {
        "package": "none",
        "versions": [str(number) for number in range(CELLS)],
        "scenarios": ["clean.py", "leak.py"],
    }
    (folder / "matrix.yaml").write_text(json.dumps({"icds": [icd], "libraries": {"a": library}}))


def run(folder: Path, *options: str) -> tuple[float, float]:
    """The seconds of the whole command, and of its scenarios."""
    command = [sys.executable, "-m", "leakmatrix", "run", *options]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    whole = time.perf_counter() - start
    files = folder.glob(f"reports/latest/cells/*{store.SUFFIX}")
    outcomes = [outcome for file in files for outcome in store.load(file).outcomes]
    if sum(outcome.verdict == outcome.scenario for outcome in outcomes) != 2 * CELLS:
        sys.exit(f"a verdict is wrong:\n{done.stdout}{done.stderr}")
    return whole, sum(outcome.seconds for outcome in outcomes)


def empty_start(folder: Path, kind: str) -> float:
    matrix = load(folder / "matrix.yaml")
    with closing(choose_runner(kind, matrix)) as runner:
        environment = runner.builder.build(matrix.cells[0])
        launch = Launch(
            environment=environment,
            arguments=("-c", ""),
            folders=(),
            variables=environment.variables,
            memory=1 << 30,
            gpu=None,
        )
        start = time.perf_counter()
        for _ in range(CELLS):
            list(runner.execute(launch))
        return (time.perf_counter() - start) / CELLS


def row(kind: str, icd: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_project(folder, icd)
        empty = empty_start(folder, kind)  # builds too
        whole, scenarios = run(folder, "--runner", kind, "--jobs", "1")
        gain = whole / run(folder, "--runner", kind)[0]
    return f"{kind:8}{icd:15}{(whole - scenarios) / CELLS:10.2f} s{empty:11.2f} s{gain:13.1f} x"


def one_cell(kind: str) -> str:
    """A single cell with a single file, whose scenarios only parts can spread over the cores."""
    scenarios = (f"@scenario\ndef s{n}():\n    return lambda: None\n" for n in range(2 * CELLS))
    library = {"package": "none", "scenarios": ["many.py"]}
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        Path(name, "many.py").write_text("".join(["from leakmatrix import scenario\n", *scenarios]))
        Path(name, "matrix.yaml").write_text(
            json.dumps({"icds": ["none"], "libraries": {"a": library}})
        )
        for options in (["--jobs", "1"], []):
            command = [sys.executable, "-m", "leakmatrix", "run", "--runner", kind, *options]
            start = time.perf_counter()
            subprocess.run(command, cwd=name, capture_output=True, check=True)
            seconds.append(time.perf_counter() - start)
    return f"{kind:8}one file of {2 * CELLS} scenarios{seconds[0] / seconds[1]:29.1f} x"


def main() -> None:
    print(f"{f'mean of {CELLS} cells':24}ours per cell empty start   side by side")
    for kind in sys.argv[1:] or ["docker", "local"]:
        for icd in ("none", "pocl-pthreads"):
            print(row(kind, icd), flush=True)
        print(one_cell(kind), flush=True)


if __name__ == "__main__":
    main()
