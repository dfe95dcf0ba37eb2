"""A small matrix project to run the real command on."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import yaml

from leakmatrix.model.protocol import STREAM_FORMAT, Record
from leakmatrix.results import store

CLEAN = "def step():\n    sum(range(10))\n"
LEAK = "kept = []\ndef step():\n    kept.append(bytes(1000))\n"
# Waits for as long as its neighbour `.hold/on` is there. A hidden folder is no scenario's input.
HELD = f"""\
import pathlib, time
while (pathlib.Path(__file__).parent / ".hold" / "on").exists():
    time.sleep(0.05)
{CLEAN}"""


def line(**fields):
    """A record as the probe sends it."""
    return msgspec.json.encode(Record(STREAM_FORMAT, **fields)) + b"\n"


def wait_until(condition, what):
    deadline = time.monotonic() + 180
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return answer


def processes(project):
    def command(folder):
        try:
            return (folder / "cmdline").read_bytes()
        except OSError:
            return b""

    return [p for p in Path("/proc").glob("[0-9]*") if bytes(project.folder) in command(p)]


class Project:
    def __init__(self, folder: Path):
        self.folder = folder
        self.out = folder / "reports" / "latest"
        self.variables = dict(os.environ)
        self.started = []
        self.matrix()

    def matrix(self, top=None, **library):
        library = {"package": "none", "scenarios": ["scenarios"], **library}
        document = {"icds": ["none"], "libraries": {"demo": library}, **(top or {})}
        self.write("matrix.yaml", yaml.safe_dump(document))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def scenarios(self, **files):
        for name, text in files.items():
            self.write(f"scenarios/{name}.py", text)

    def hold(self):
        return self.write("scenarios/.hold/on", "")

    def start(self, *arguments, command="run"):
        log = self.folder / ".logs" / str(len(self.started))
        log.parent.mkdir(exist_ok=True)
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "leakmatrix", command, *map(str, arguments)],
                cwd=self.folder,
                env=self.variables,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.started.append(Run(process, log))
        return self.started[-1]

    def run(self, *arguments, expect, command="run"):
        return self.start(*arguments, command=command).finish(expect)

    def verdicts(self, out=None):
        table = json.loads(((out or self.out) / "table.json").read_text())
        return {result["scenario"]: result["verdict"] for result in table["results"]}

    def results(self):
        return [store.load(path) for path in sorted(self.out.glob(f"cells/*{store.SUFFIX}"))]

    def outcomes(self):
        return {o.scenario: o for result in self.results() for o in result.outcomes}


class Run:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def output(self):
        return self._log.read_text()

    def reach(self, text):
        wait_until(lambda: text in self.output or self.process.poll() is not None, repr(text))
        assert text in self.output
        return self

    def finish(self, expect):
        assert self.process.wait(600) == expect, self.output
        return self.output
