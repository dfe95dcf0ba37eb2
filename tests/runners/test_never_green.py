"""Random runs, stops, edits and merges, through the real commands and a stand-in for the probe.

The exit code is 0 only if every expected result is of this run, of this environment, and clean
or within its limit.
"""

import errno
import json
import random
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import pytest
from runners.support import Project, line

from leakmatrix import cli
from leakmatrix.environments.environment import Environment
from leakmatrix.errors import Unavailable
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.runners.watchdog import Watchdog

SEEDS = range(2)
VERSIONS, SCENARIOS, MACHINES = ("1", "2"), ("importer", "listed"), ("x86_64", "aarch64")
KNOWN = {"known-leaks": [{"scenario": "listed", "up-to": {"heap": "1 KiB"}}]}
# What each thing can be edited to. Its first state passes, and so does `within`.
STATES = {
    "scenarios/importer.py": ("clean", "leak"),
    "lib/outside.py": ("clean", "leak"),
    "scenarios/listed.py": ("clean", "within", "leak", "runaway"),
    "environment": ("clean", "leak"),
    "aarch64": ("clean", "leak"),
}
RATES = {"within": 500, "leak": 50_000}


class World:
    """A project, and the runner and the builder of whichever machine runs it."""

    name, place, root, gpu_access = "local", "nowhere", "", ""

    def __init__(self, folder, seed, patch):
        self.project, self.random, self.patch = Project(folder), random.Random(seed), patch
        self.builder, self.watchdog = self, Watchdog()
        self.state, self.story, self.passes = {}, [], 0
        self.began = {}  # by machine: the pipeline of its last whole run, None if it was stopped
        self.seen = {}  # by machine and scenario: whether it passed when it was last measured
        self.project.matrix(KNOWN, versions=list(VERSIONS))
        for thing, states in STATES.items():
            self.set(thing, states[0])
        patch.chdir(folder)
        patch.setattr("leakmatrix.commands.run.choose_runner", self.choose)
        patch.setattr("leakmatrix.commands.run.commit_of_project", lambda base: None)
        patch.setattr("leakmatrix.reports.page.render", lambda *_: "")
        patch.setattr("leakmatrix.reports.terminal.show", lambda *_, **__: None)
        self.plan()

    def set(self, thing, state):
        self.state[thing] = state
        if thing.endswith(".py"):
            self.project.write(thing, f"# {state}")

    def truth(self, scenario):
        things = [f"scenarios/{scenario}.py"]
        if scenario == "importer":
            things += ["lib/outside.py", "environment", self.machine]
        return max((self.state.get(thing, "clean") for thing in things), key="clean".__ne__)

    def command(self, *arguments):
        with redirect_stdout(StringIO()) as printed:
            code = cli.main(arguments)
        self.story.append(f"{' '.join(arguments)} -> {code}")
        self.printed = printed.getvalue()
        return code

    def choose(self, *_, **__):
        if self.stop == "engine":
            raise Unavailable("no engine answers")
        return self

    def build(self, cell):
        digest = self.state["environment"] + self.state.get(self.machine, "")
        return Environment(location="/e", python="p", variables={}, digest=digest, origin="")

    def fault(self):
        return None

    close = fault

    def execute(self, launch):
        job = json.loads(launch.arguments[1])
        yield line(identity=Identity(machine=self.machine))
        for file in job["files"]:
            self.files += 1
            if self.stop == self.files:
                raise KeyboardInterrupt
            if (name := Path(file).stem) in (job["only"] or [name]):
                yield line(outcome=self.outcome(name, file))
            if name == "importer":
                yield line(modules=(str(self.project.folder / "lib/outside.py"),))
            yield line(finished=file)
        yield line(end=True)

    def outcome(self, name, file):
        if rate := RATES.get(state := self.truth(name)):
            finding = Finding("heap", rate, "bytes", rate, rate)
            return Outcome(name, "leak", file=file, findings=(finding,))
        verdict = "inconclusive" if state == "runaway" else "clean"
        return Outcome(name, verdict, file=file, reach={"heap": 16})

    def plan(self):
        self.pipeline = str(len(self.story))
        self.patch.setenv("GITHUB_RUN_ID", self.pipeline)
        self.command("plan", "--json")
        self.project.write("plan.json", self.printed)

    def edit(self, thing, state):
        """At most one thing is wrong at a time, so that no fault hides behind another."""
        self.fix()
        self.set(thing, state)
        self.story.append(f"{thing} = {state}")

    def fix(self):
        for thing, states in STATES.items():
            if self.state[thing] != states[0]:
                self.set(thing, states[0])
                self.story.append(f"{thing} = {states[0]}")

    def run(self, machine=None, stop=None, only=None):
        self.machine, self.stop, self.files = machine or MACHINES[0], stop, 0
        narrowing = ["--only", f"scenario={only}"] if only else []
        self.story.append(f"stop: {stop}")
        with pytest.MonkeyPatch.context() as patch:
            if stop == "disk":
                patch.setattr(Path, "write_bytes", _no_space)
            code = self.command("run", "--jobs=1", "--out", self.machine, *narrowing)
        stopped = stop in ("disk", "engine", self.files)
        good = {s: self.truth(s) in ("clean", "within") for s in SCENARIOS if only in (None, s)}
        assert (code == 0) == (not stopped and all(good.values())), "\n".join(self.story)
        if not only:
            self.began[self.machine] = None if stopped else self.pipeline
        if not stopped:
            found = {o.scenario: o.verdict for o in map(partial(self.outcome, file=""), good)}
            table = json.loads(Path(self.machine, "table.json").read_text())["results"]
            stored = {(row["scenario"], row["verdict"]) for row in table}
            assert stored == set(found.items()), "\n".join(self.story)
            self.seen |= {(self.machine, scenario): fine for scenario, fine in good.items()}

    def merge(self):
        folders = [machine for machine in MACHINES if (self.project.folder / machine).exists()]
        if folders and self.command("report", *folders, "--expect", "plan.json") == 0:
            self.passes += 1
            ours = [machine for machine, began in self.began.items() if began == self.pipeline]
            assert ours, "\n".join(self.story)
            assert None not in self.began.values(), "\n".join(self.story)
            assert all(self.seen[m, s] for m in ours for s in SCENARIOS), "\n".join(self.story)

    def moves(self):
        """Every edit in every situation, in a random order."""
        run, fix, choice = self.run, self.fix, self.random.choice
        moves = [[partial(run, stop=stop)] for stop in ("disk", "engine", 1, 2, 3, 4)]
        green = [fix, *(partial(run, machine) for machine in MACHINES)]
        moves += [[*green, partial(run, stop=stop)] for stop in ("disk", "engine", 1)]
        moves += [green, [*green, self.plan], [partial(run, only=choice(SCENARIOS))]]
        moves += [[*green, self.plan, partial(run, only=choice(SCENARIOS))]]
        for thing, states in STATES.items():
            for edit in (partial(self.edit, thing, state) for state in states[1:]):
                moves += [
                    [edit, run],
                    [edit, partial(run, MACHINES[1]), run],
                    [fix, partial(run, stop=choice([2, 3, 4])), edit, run],
                    [edit, run, partial(run, only=choice(SCENARIOS))],
                ]
        self.random.shuffle(moves)
        return moves


def _no_space(path, data):
    raise OSError(errno.ENOSPC, "No space left on device")


def explore(folder, seeds=SEEDS):
    """Gives how many merges passed."""
    passes = 0
    for seed in seeds:
        with pytest.MonkeyPatch.context() as patch:
            world = World(folder / str(seed), seed, patch)
            for move in world.moves():
                for action in move:
                    action()
                world.merge()
            passes += world.passes
    return passes


def test_no_exit_code_of_0_by_accident(tmp_path):
    assert explore(tmp_path) >= len(SEEDS)  # else it would hold of a command that never passes
