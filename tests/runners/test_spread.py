"""Several probes on one job, with a stand-in that says what a file's lines tell it to."""

import json
import threading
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
        index, count = job["part"]
        for file in job["files"]:
            tests = Path(file.removeprefix(self.root)).read_text().splitlines()[index::count]
            for name in (test.removeprefix("def test_").removesuffix("(): ...") for test in tests):
                yield line(started=name)
                if name.startswith("free"):
                    self.idle.release()
                if "meet" in name:  # which takes two probes at once
                    self.meeting.wait()
                if name == "crash":
                    raise Broken("it broke")
                self.judged.append(name)
                yield line(outcome=Outcome(name, "clean", file=file))
            yield line(finished=file)
        yield line(end=True)


@pytest.fixture
def probes():
    return Probes()


def judge(probes, folder, files, cards=()):
    for stem, names in files.items():
        (folder / stem).write_text("".join(f"def test_{name}(): ...\n" for name in names.split()))
    environment = Environment(location="", python="", variables={}, digest="", origin="")
    job = Job(files=tuple(str(folder / stem) for stem in files), cupti="/cupti")
    place = Place(job=job, launcher=probes, environment=environment, variables={}, gpus=cards)
    records = list(spread(place, job, lambda name, error: Outcome(name, "error"), probes.idle))
    outcomes = [(r.outcome.scenario, r.outcome.verdict) for r in records if r.outcome]
    return outcomes, sorted(Path(record.finished).name for record in records if record.finished)


def test_a_large_file_is_judged_in_parts_and_comes_in_its_own_order(probes, tmp_path):
    probes.idle.release()
    outcomes, finished = judge(probes, tmp_path, {"f": "meet1 meet2 c d e"})
    assert [name for name, _ in outcomes] == ["meet1", "meet2", "c", "d", "e"]
    assert finished == ["f"]
    assert [probes.idle.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_a_core_that_falls_idle_takes_over_the_last_files(probes, tmp_path):
    files = {"a": "free_meet", "b": "b", "c": "meet", "d": "d"}
    outcomes, finished = judge(probes, tmp_path, files)
    assert sorted(probes.judged) == sorted(name for name, _ in outcomes) == sorted(files.values())
    assert finished == [*files]


def test_a_break_in_one_part_leaves_the_file_unfinished(probes, tmp_path):
    probes.idle.release()
    outcomes, finished = judge(probes, tmp_path, {"f": "a crash c d", "g": "g"})
    assert dict(outcomes) == {"a": "clean", "crash": "error", "c": "clean", "g": "clean"}
    assert finished == ["g"]


def test_a_card_has_one_probe_at_a_time(probes, tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "LOCKS", tmp_path)
    probes.idle.release()
    judge(probes, tmp_path, {"f": "a b c", "g": "d"}, [Gpu(uuid="GPU-1", name="", driver="580")])
    assert len(probes.jobs) == 1
