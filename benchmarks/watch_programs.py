"""Score `leakmatrix watch` on ordinary programs: the verdict, the rate and the holder.

Each folder's truth.json lists its programs; benchmarks/programs/README.md has the keys. A rate is
right within a quarter. Exits with 1 if anything is wrong.

With --scalene, Scalene's leak report is scored on the Python programs instead: a reported line is
`leak`, and none is `clean`. It gives no rate per round and names no holder, so only verdicts count.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

RIGHT = {"leak": {"leak"}, "clean": {"clean"}, "notleak": {"clean", "inconclusive"}}
GRACE = 60  # seconds in which a tool must finish after the program's time is over


@dataclass(frozen=True)
class Answer:
    verdict: str
    detail: str
    findings: list[dict] = field(default_factory=list)


@dataclass(frozen=True)
class Program:
    path: Path
    truth: dict

    @property
    def command(self) -> list[str]:
        name = self.path.name
        usual = [f"./{self.path.stem}"] if self.path.suffix == ".c" else ["python", name]
        return shlex.split(self.truth.get("command", "")) or usual

    def marks(self, answer: Answer, verdict_only: bool) -> dict[str, bool]:
        marks = {"verdict": answer.verdict in RIGHT[self.path.name.split("_")[0]]}
        if verdict_only:
            return marks
        # Only the finding that names the leak counts, or more findings would be more guesses.
        unit = self.truth.get("unit", "bytes")
        first = next((found for found in answer.findings if found["unit"] == unit), {})
        if rate := self.truth.get("per_step"):
            marks["rate"] = abs((first.get("per_step") or 0) - rate) <= rate / 4
        if holder := self.truth.get("holder"):
            marks["holder"] = holder in (first.get("holder") or "")
        return marks


def execute(command: list[str], folder: Path, seconds: float) -> str:
    """Run a command, press Ctrl-C after `seconds`, and return its output."""
    # `python` must be this one, in a shell script too.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    # Wait for the end of the output: Scalene's launcher exits before its child has saved.
    for patience, then in (seconds, signal.SIGINT), (GRACE, signal.SIGKILL):
        try:
            output, _ = process.communicate(timeout=patience)
            break
        except subprocess.TimeoutExpired as late:
            output = late.output or b""
            with suppress(ProcessLookupError):
                os.killpg(process.pid, then)
    process.wait()
    (folder / "output.log").write_bytes(output)
    return output.decode(errors="replace")


def describe(finding: dict) -> str:
    step = finding.get("per_step")
    rate = f"{finding.get('per_second') or 0:,.0f}/s" if step is None else f"{step:,.1f}/step"
    where = [f"{key} {finding[key]}" for key in ("process", "holder") if finding.get(key)]
    return ", ".join([f"{finding['meter']} {rate}", *where])


def ask_watch(program: Program, folder: Path, seconds: int) -> Answer:
    if program.path.suffix == ".c":
        subprocess.run(["cc", "-o", folder / program.path.stem, program.path], check=True)
    watch = [sys.executable, "-m", "leakmatrix", "watch", "--for", str(seconds), "--out", "out"]
    output = execute([*watch, "--", *program.command], folder, seconds + GRACE)
    table = folder / "out/table.json"
    results = json.loads(table.read_text())["results"] if table.exists() else []
    if not results:
        return Answer("no answer", output[-1000:].strip())
    result = next((each for each in results if each["verdict"] == "leak"), results[0])
    findings = result["findings"]
    detail = "; ".join(map(describe, findings)) or result.get("reason") or ""
    return Answer(result["verdict"], detail, findings)


def ask_scalene(program: Program, folder: Path, seconds: int) -> Answer:
    # Scalene takes the interpreter's place, so a `command` does not apply.
    scalene = [sys.executable, "-m", "scalene", "run", "--memory", "-o", "profile.json"]
    output = execute([*scalene, program.path.name], folder, seconds)
    profile = folder / "profile.json"
    if not profile.exists() or not profile.stat().st_size:
        return Answer("no answer", output[-1000:].strip())
    lines = [
        f"{Path(name).name}:{line}"
        for name, file in json.loads(profile.read_text()).get("files", {}).items()
        for line in file["leaks"]
    ]
    return Answer("leak" if lines else "clean", ", ".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, default=[Path(__file__).parent / "programs"]
    )
    parser.add_argument("--for", dest="seconds", type=int, default=20, help="seconds for each")
    parser.add_argument("--jobs", type=int, default=1, help="programs to run side by side")
    parser.add_argument("--only", default="", help="a part of the names to run")
    parser.add_argument("--keep", type=Path, help="a new folder for each run's output and results")
    parser.add_argument("--scalene", action="store_true", help="score Scalene's leak report")
    options = parser.parse_args()
    for folder in options.folders:
        if not (folder / "truth.json").is_file():
            parser.error(f"{folder} has no truth.json")
    programs = [
        Program(folder.resolve() / name, truth)
        for folder in options.folders
        for name, truth in json.loads((folder / "truth.json").read_text()).items()
        if options.only in name and (name.endswith(".py") or not options.scalene)
    ]
    if not programs:
        parser.error("no program matches")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    ask = ask_scalene if options.scalene else ask_watch
    totals: dict[str, list[bool]] = {}

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:

        def run(program: Program) -> Answer:
            source = program.path.parent
            folder = (options.keep or Path(scratch)) / source.name / program.path.stem
            shutil.copytree(source, folder, copy_function=shutil.copyfile)
            folder.chmod(0o755)  # the source may be read-only
            return ask(program, folder, options.seconds)

        for program, answer in zip(programs, pool.map(run, programs), strict=True):
            marks = program.marks(answer, verdict_only=options.scalene)
            for name, right in marks.items():
                totals.setdefault(name, []).append(right)
            wrong = ", ".join(name for name, right in marks.items() if not right)
            score = f"WRONG {wrong}" if wrong else "right"
            line = f"{program.path.name:30} {answer.verdict:12} {score:14} {answer.detail}"
            print(line.rstrip(), flush=True)

    print(", ".join(f"{name}s {sum(marks)} of {len(marks)}" for name, marks in totals.items()))
    return 0 if all(map(all, totals.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
