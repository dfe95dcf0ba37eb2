"""The cost of `leakmatrix report` at 100 and 1,000 cells of 50 scenarios, and of opening its page.

Every outcome is as large as a real one can be: 8 curves of 48 points, peaks and a log of 8 KB.
Run `python benchmarks/merge_speed.py [SRC]`, where SRC is the `src` of another commit to time
beside this one. The page is opened if `chromium` is on the path.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

from leakmatrix.model.axes import Axes
from leakmatrix.model.meters import METERS
from leakmatrix.model.records import Curve, Finding, Identity, Outcome
from leakmatrix.results.store import CellResult

SCENARIOS = 50
ICDS = ("nvidia", "pocl-cuda@7.1", "pocl-pthreads@5.0", "pocl-pthreads@6.0", "pocl-pthreads@7.1")
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def write_results(folder: Path, cells: int) -> None:
    """One library, in which every fifth scenario leaks in half of the cells, at random."""
    chance = random.Random(0)
    steps = tuple(range(0, 19200, 400))
    curves = tuple(
        Curve(meter, steps, tuple(chance.randrange(1 << 24) for _ in steps), (0, 0, 19200, 1e7))
        for meter in list(METERS)[:8]
    )
    reach = dict.fromkeys(METERS, 16.0)
    log = chance.randbytes(4000).hex()
    clean = Outcome("", "clean", steps=20000, seconds=1.2, reach=reach, curves=curves, log=log)
    identity = Identity("3.12.1", {f"package-{n}": f"1.{n}" for n in range(100)})
    for minor, icd in product(range(cells // len(ICDS)), ICDS):
        outcomes = []
        for n in range(SCENARIOS):
            peaks = {
                meter: chance.randrange(100 << 20, 110 << 20) for meter in ("heap", "resident")
            }
            parts = {"held": {"heap": 90 << 20}, "on_top": {"heap": peaks["heap"] - (90 << 20)}}
            outcomes.append(replace(clean, scenario=f"scenario_{n}", peaks=peaks, **parts))
        for n in range(0, SCENARIOS, 5):
            if chance.random() < 0.5:
                rate = chance.uniform(16, 1e6)
                findings = (Finding("heap", rate, "bytes", rate * 0.9, rate * 1.1),)
                outcomes[n] = replace(outcomes[n], verdict="leak", findings=findings)
        cell = Axes(id=f"lib-1.{minor}-{icd}", library="lib", version=f"1.{minor}", icd=icd)
        now = datetime.now(UTC)
        CellResult(cell=cell, date=now, outcomes=tuple(outcomes), identity=identity).save(folder)


def merge(results: Path, out: Path, source: str | None = None) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak resident MiB."""
    command = [sys.executable, "-m", "leakmatrix", "report", results, "--out", out]
    env = os.environ | ({"PYTHONPATH": os.path.abspath(source)} if source else {})
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env, cwd=results) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != 1:
        sys.exit("the merge did not report the planted leaks")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def use_page(path: Path, chromium: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(path.with_name("badge.svg").as_uri())  # start the renderer's process
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        spent = 0.0
        actions = {
            "open": lambda: page.goto(path.as_uri(), timeout=0),
            "pick an ICD": lambda: page.evaluate(_set("icd", "nvidia")),
            "filter by name": lambda: page.evaluate(_set("q", "scenario_1")),
            "open a cell": lambda: page.evaluate("document.querySelector('.grid td.leak').click()"),
        }
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            page.evaluate(PAINTED)
            seconds = time.perf_counter() - start
            metrics = tools.send("Performance.getMetrics")["metrics"]
            total = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
            cpu, spent = total - spent, total
            print(f"page, {name}: {seconds:.2f} s ({cpu:.2f} s of CPU on its main thread)")


def _set(field: str, value: str) -> str:
    form = "document.forms.filters"
    return f"{form}.{field}.value = '{value}'; {form}.dispatchEvent(new Event('input'))"


def main() -> None:
    costs = []
    with tempfile.TemporaryDirectory() as scratch:
        for cells in (100, 1000):
            results, out = Path(scratch, f"results-{cells}"), Path(scratch, f"out-{cells}")
            write_results(results, cells)
            seconds, cpu, peak = merge(results, out)
            size = (out / "index.html").stat().st_size / 2**20
            costs.append(cpu)
            print(
                f"{cells} cells: {seconds:.1f} s ({cpu:.1f} s of CPU), {peak:.0f} MiB, "
                f"a page of {size:.0f} MiB"
            )
        print(f"ten times the cells cost {costs[1] / costs[0]:.1f} times the CPU")
        for source in sys.argv[1:]:
            seconds, other, _ = merge(results, Path(scratch, "other"), source)
            print(f"{source}: {seconds:.1f} s ({other:.1f} s of CPU), {other / cpu:.1f} times ours")
        if chromium := shutil.which("chromium"):
            use_page(out / "index.html", chromium)


if __name__ == "__main__":
    main()
