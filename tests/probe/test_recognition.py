"""Which files are programs, by their text alone."""

from pathlib import Path

import pytest
from trees import write

from leakmatrix.probe.sources.recognition import is_program

STEP = "def step(): KEPT.append(1)\n"
MAIN = "if __name__ == '__main__':\n"
BESIDE = {
    "_steps.py": STEP,
    "_cases.py": "import leakmatrix as lm\n@lm.scenario\ndef case(): ...",
}
PROGRAMS = {
    "a loop": "for i in range(20): work()",
    "no loop": "history = model.fit(data)",
    "a main block": f"def main(): work()\n{MAIN} main()",
    "endless beside a step": f"{STEP}while True: other()",
    "endless in a function": f"{STEP}def go():\n for i in count(): other()\nasyncio.run(go())",
    "endless beside a scenario": "from _cases import case\nwhile 1: case()",
    "a step with arguments": "def step(batch): ...\nfor b in loader: step(b)",
    "a step that counts": "for step in range(9): work()",
    "a step that is a number": "step = options.step\nprint(arange(0, 1, step))",
    "a counter beside a method": "class A:\n def step(self): ...\nstep = 0\nwhile go(): step += 1",
    "a method named step": "class A:\n def step(self): ...\nfor i in range(9): A().step()",
    "a compiled step": "step = jit(f)\nfor i in range(9): state = step(state)",
    "a long loop of steps": f"{STEP}N = 10**9\nfor _ in range(N): step()",
    "a paced loop of steps": f"{STEP}for _ in range(9):\n step(); sleep(1)",
    "endless steps beside a fork": f"{STEP}os.fork()\nwhile True: step()",
    "steps until told": f"{STEP}while running(): step()",
    "steps in a thread": f"{STEP}def go():\n while on: step()\nThread(target=go).start()",
    "main keeps the results": f"{STEP}{MAIN} for i in range(9): out = [out, step()]",
    "main does more": f"{STEP}def go():\n for i in range(9): step(); log.append(i)\n{MAIN} go()",
    "main has other work": f"{STEP}{MAIN} for i in range(9): other()",
    "main stores": f"{STEP}{MAIN} for i in range(9): step(); seen[i] = i",
    "main sets the step up": f"{STEP}{MAIN} KEPT = []\n for i in range(9): step()",
    "a gauge alone": "from leakmatrix import gauge\nfor i in range(9): work()",
}
OTHERS = {
    "a step": STEP,
    "a made step": "def make():\n def step(): ...\n return step\nstep = make()",
    "an imported step": "from _steps import step\nset_up()",
    "a starred step": "from _steps import *\nset_up()",
    "a scenario of a helper": "from _cases import case\nset_up()",
    "a scenario from elsewhere": "sys.path.insert(0, abspath('..'))\nfrom common import case",
    "a sweep": "from leakmatrix import sweep\nfor name in names: sweep({name: f})",
    "a set-up loop": f"{STEP}for i in range(10**6): CACHE[i] = i",
    "a warm-up": f"{STEP}SIZE = 500\nfor _ in range(2 * SIZE): step()",
    "a wait": f"{STEP}while True:\n if ready(): break",
    "a background thread": f"{STEP}def noise():\n while True: pass\nThread(target=noise).start()",
    "a read to the end": f"{STEP}try:\n while True: rows.append(load())\nexcept EOFError: pass",
    "a forked worker": f"{STEP}if os.fork() == 0:\n while True: serve()",
    "a generator": f"{STEP}def ids():\n while True: yield 1\nIDS = ids()",
    "main only repeats it": f"{STEP}{MAIN} at = rss()\n while True: step(); print(rss() - at)",
    "nothing": "import numpy\nx = 1\ndef stpe(): work()",
    "a nap": "time.sleep(30)\nprint('done')",
    "broken": "while True: (",
}


@pytest.mark.parametrize("case", [*PROGRAMS, *OTHERS])
def test_a_program_runs_its_own_work(tmp_path, case):
    write(tmp_path, {**BESIDE, "case.py": {**PROGRAMS, **OTHERS}[case]})
    assert is_program(str(tmp_path / "case.py")) == (case in PROGRAMS)


def test_the_projects_own_scenarios_are_none():
    root = Path(__file__).parents[2]
    folders = ("scenarios", "hunt", "docs/examples", "benchmarks/workloads")
    files = [file for folder in folders for file in (root / folder).rglob("[!_]*.py")]
    files = [file for file in files if not file.parent.name.endswith(("reports", "programs"))]
    assert len(files) > 100
    assert [file for file in files if is_program(str(file))] == []
