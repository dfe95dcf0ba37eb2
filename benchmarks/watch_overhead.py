"""What `leakmatrix watch` costs a running program, beside Scalene and memray, in one run.

Each program times its own loop, from its first round to its last. The tools take turns, and the
best of each is compared with the best bare run: on the clock, and in the processor time of all its
threads, which a busy machine disturbs less. `start` is what a tool adds outside that loop: its own
start, and writing its report.

With --gpu the program is a training step in PyTorch.
With --week, nothing runs: the watcher is fed a week of readings, and its memory is reported.
"""

import argparse
import importlib.util
import random
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

CALLS = """
def distance(a, b):
    return abs(a - b)

def score(words):
    table = {}
    for word in words:
        table[word[:2]] = table.get(word[:2], 0) + distance(len(word), 3)
    return sum(table.values())

def work():
    for number in range(ROUNDS * 6000):
        score([str(number * factor) for factor in range(60)])
"""
TIGHT = """
def work():
    total = 0
    for outer in range(ROUNDS * 12):
        for inner in range(200_000):
            total = (total + inner * outer) % 1009
"""
MALLOC = """
def work():
    for number in range(ROUNDS * 25_000):
        rows = [bytes(600 + size) for size in range(0, 400, 10)]
        b"".join(rows).count(1, 0, 2000)
"""
TRAINING = """
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.TransformerEncoder(layer, 4).to(device)
optimizer = torch.optim.AdamW(model.parameters())
batch, losses = torch.randn(32, 128, 256, device=device), []

def step():
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

def work():
    for _ in range(ROUNDS * (100 if device == "cuda" else 1)):
        step()

for _ in range(20 if device == "cuda" else 1):
    step()
"""
TIMED = """
import time
started = time.perf_counter(), time.process_time()
work()
print("loop took", time.perf_counter() - started[0], time.process_time() - started[1])
"""


def tools(python: str, wanted: list[str]) -> dict[str, list[str]]:
    ours = [sys.executable, "-m"]
    commands = {
        "bare": [python],
        "watch": [*ours, "leakmatrix", "watch", "--", python],
        "scalene": [*ours, "scalene", "run", "--memory", "-o", "profile.json"],
        "memray": [*ours, "memray", "run", "--force", "-o", "profile.bin"],
    }
    has = [name for name in wanted if python == sys.executable and importlib.util.find_spec(name)]
    return {name: commands[name] for name in ("bare", "watch", *has)}


def run(command: list[str], folder: str) -> tuple[float, ...]:
    """The seconds in the loop, on the clock and on the processor, and those outside it."""
    started = time.perf_counter()
    done = subprocess.run([*command, "work.py"], cwd=folder, capture_output=True, text=True)
    if not (found := re.search(r"loop took (\S+) (\S+)", done.stdout)):
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return float(found[1]), float(found[2]), time.perf_counter() - started - float(found[1])


def week() -> None:
    from leakmatrix.probe.verdict.process import judge
    from leakmatrix.probe.verdict.timeline import LOOP, Loop, Sample, Timeline

    tracemalloc.start()
    timeline, day = Timeline("week.py", 1), 86_400
    for second in range(1, 7 * day + 1):
        leaked = 4096 * max(0, second - 7 * day + 3600)  # in the last hour
        reading = {"heap": (1 << 30) + random.randrange(1 << 16) + leaked, "threads": 2}
        sample = Sample(second, reading, cpu=second, rounds=second)
        timeline.track.add(sample)
        timeline.add_round(1, Loop(LOOP, "week.py:1"), sample)
        if second == 3600 or second % day == 0:
            print(
                f"hour {second // 3600:3}: {tracemalloc.get_traced_memory()[1] >> 10} KiB at most"
            )
    judged = judge(timeline, 1 << 18)
    print(judged.verdict, *(f"{each.per_step:,.0f} B a round" for each in judged.findings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--week", action="store_true")
    parser.add_argument("--python", default=sys.executable, help="another has no Scalene or memray")
    parser.add_argument("--beside", nargs="*", default=["scalene", "memray"], metavar="TOOL")
    parser.add_argument("--only", default="", help="a part of the programs' names")
    parser.add_argument("--size", type=int, default=10, help="10 is about three seconds")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.week:
        week()
        return
    programs = {"calls": CALLS, "tight loop": TIGHT, "malloc": MALLOC}
    commands = tools(options.python, [] if options.gpu else options.beside)
    for name, text in ({"training step": TRAINING} if options.gpu else programs).items():
        if options.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "work.py").write_text(f"ROUNDS = {options.size}\n{text}{TIMED}")
            runs: dict[str, list[tuple[float, ...]]] = {tool: [] for tool in commands}
            for _ in range(options.repeats):
                for tool, command in commands.items():
                    runs[tool].append(run(command, folder))
        bare = [*map(min, zip(*runs["bare"], strict=True))]
        for tool, taken in runs.items():
            clock, cpu, start = map(min, zip(*taken, strict=True))
            ratios = f"clock {clock / bare[0]:.3f}  processor {cpu / bare[1]:.3f}"
            each = " ".join(f"{seconds:.2f}" for seconds, *_ in taken)
            print(
                f"{name:14} {tool:8} {ratios}  start {start - bare[2]:+.2f} s  ({each} s)",
                flush=True,
            )


if __name__ == "__main__":
    main()
