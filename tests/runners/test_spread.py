"""Several probes on one job, with a stand-in that says what a file's lines tell it to."""

import json
import random
import threading
import time
from pathlib import Path

import pytest
from runners.support import line

from leakmatrix.environments.environment import Environment
from leakmatrix.model.protocol import Job
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.runners import gpus
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.probing import Place
from leakmatrix.runners.spread import spread
from leakmatrix.runners.watchdog import Broken


class Probes:
    root = "/inside"

    def __init__(self):
        self.jobs, self.judged = [], []
        self.meeting, self.idle = threading.Barrier(2, timeout=30), threading.Semaphore(0)

    def fault(self):
        return None

    def execute(self, launch):
        self.jobs.append(job := json.loads(launch.arguments[1]))
        yield line(identity=Identity())
        for file in job["files"]:
            names = Path(file.removeprefix(self.root)).read_text().split()
            names = [f"random{len(self.jobs)}" if name == "random" else name for name in names]
            names = [name for name in names if name in (job["part"] or names)]
            yield line(planned=names)
            for name in names:
                yield line(started=name)
                if name.startswith("free"):
                    self.idle.release()
                if "meet" in name:  # which takes two probes at once
                    self.meeting.wait()
                if name == "crash":
                    raise Broken("it broke")
                if name.startswith("slow"):
                    time.sleep(float(name.partition("_")[2]))
                self.judged.append(name)
                yield line(modules=[f"{self.root}/{name}.py"])
                yield line(outcome=Outcome(name, "clean", file=file))
            yield line(finished=file)
        yield line(end=True)


@pytest.fixture
def probes():
    return Probes()


def judge(probes, folder, files, cards=()):
    for stem, names in files.items():
        (folder / stem).write_text(names)
    environment = Environment(location="", python="", variables={}, digest="", origin="")
    job = Job(files=tuple(str(folder / stem) for stem in files), cupti="/cupti")
    place = Place(job=job, launcher=probes, environment=environment, variables={}, gpus=cards)
    records = list(spread(place, job, lambda name, error: Outcome(name, "error"), probes.idle))
    probes.modules = {Path(name).stem for r in records if r.finished for name in r.modules}
    outcomes = [(r.outcome.scenario, r.outcome.verdict) for r in records if r.outcome]
    return outcomes, sorted(Path(record.finished).name for record in records if record.finished)


def test_a_large_file_is_judged_in_parts_and_comes_in_its_own_order(probes, tmp_path):
    probes.idle.release()
    outcomes, finished = judge(probes, tmp_path, {"f": "meet1 b c meet2 e"})
    assert [name for name, _ in outcomes] == ["meet1", "b", "c", "meet2", "e"]
    assert probes.modules == {"meet1", "b", "c", "meet2", "e"}
    assert finished == ["f"]
    assert [probes.idle.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_a_core_that_falls_idle_takes_over_the_last_files(probes, tmp_path):
    files = {"a": "free_meet", "b": "b", "c": "meet", "d": "d"}
    outcomes, finished = judge(probes, tmp_path, files)
    assert sorted(probes.judged) == sorted(name for name, _ in outcomes) == sorted(files.values())
    assert finished == [*files]


def test_a_core_that_falls_idle_takes_over_the_rest_of_a_file(probes, tmp_path):
    outcomes, finished = judge(probes, tmp_path, {"f": "a b free_meet meet"})
    assert [name for name, _ in outcomes] == ["a", "b", "free_meet", "meet"]
    assert (finished, probes.jobs[1]["part"]) == (["f"], ["meet"])


@pytest.mark.parametrize("seed", range(3))
def test_each_scenario_comes_once_however_the_work_is_shared_out(probes, tmp_path, seed):
    draw = random.Random(seed)
    probes.idle.release(5)
    names = [f"slow{n}_{draw.choice([0, 0, 0.03])}" for n in range(90)]
    files = {"a": names[:5], "b": names[5:80], "c": names[80:]}
    outcomes, finished = judge(probes, tmp_path, {f: " ".join(own) for f, own in files.items()})
    assert finished == [*files]
    for own in files.values():
        assert [name for name, _ in outcomes if name in own] == own


def test_a_scenario_that_the_second_probe_does_not_find_is_not_lost(probes, tmp_path):
    probes.idle.release()
    outcomes, _ = judge(probes, tmp_path, {"f": "meet1 b meet2 random"})
    assert outcomes[2:] == [("meet2", "clean"), ("random1", "error")]


def test_a_break_in_one_part_leaves_the_file_unfinished(probes, tmp_path):
    probes.idle.release()
    outcomes, finished = judge(probes, tmp_path, {"f": "meet1 b meet2 crash", "g": "g"})
    assert [name for name, verdict in outcomes if verdict != "clean"] == ["crash"]
    assert len(outcomes) == 5
    assert finished == ["g"]


def test_a_card_has_one_probe_at_a_time(probes, tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "LOCKS", tmp_path)
    probes.idle.release()
    judge(probes, tmp_path, {"f": "a b c", "g": "d"}, [Gpu(uuid="GPU-1", name="", driver="580")])
    assert len(probes.jobs) == 1
