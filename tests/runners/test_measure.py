"""What becomes of a cell's result, with a scripted probe in place of a real one."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from runners.support import line

from leakmatrix.environments.environment import Environment, Installed
from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.matrix.cells import Cell, Driver, GitRef, LocalPath, Package, Release
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.runners import gpus
from leakmatrix.runners.base import job_for
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.measure import Options, Resume, measure
from leakmatrix.runners.portable import Portable
from leakmatrix.runners.resolved import resolved
from leakmatrix.runners.watchdog import Broken, Watchdog


class Scripted:
    """A runner and a builder. Every file is clean, but the stream breaks at `breaks_at`."""

    name, place, root, gpu_access = "local", "nowhere", "/inside", ""

    def __init__(self):
        self.builder, self.watchdog = self, Watchdog()
        self.digest, self.build_error, self.breaks_at, self.dead = "1", None, None, None
        self.cards, self.judged, self.launches = [], [], []

    def build(self, cell):
        if self.build_error:
            raise self.build_error
        return Environment(location="/e", python="p", variables={}, digest=self.digest, origin="")

    def gpus(self, cell):
        return self.cards

    def fault(self):
        return self.dead

    def execute(self, launch):
        self.launches.append(launch)
        if self.breaks_at == "start":
            raise Broken("it broke", b"last words")
        yield line(identity=Identity())
        for file in json.loads(launch.arguments[1])["files"]:
            name = Path(file).stem
            self.judged.append(name)
            if name == self.breaks_at:
                yield b'{"format": 1, "outc\n'
            if name != "silent":
                yield line(outcome=Outcome(name, "clean", file=file))
            yield line(finished=file)
        if self.breaks_at != "end":
            yield line(end=True)


@pytest.fixture
def runner():
    return Scripted()


@pytest.fixture
def cell(project):
    project.scenarios(one="", two="", three="import two", _helper="")
    return Cell(axes=Axes(id="c"), icd=parse_icd("none"), scenarios=(project.folder / "scenarios",))


def run(cell, runner, **resume):
    runner.judged.clear()
    return measure(cell, runner, base=cell.scenarios[0].parent, resume=Resume(**resume))


def verdicts(result):
    return {outcome.scenario: outcome.verdict for outcome in result.outcomes}


ALL_CLEAN = {"one": "clean", "three": "clean", "two": "clean"}


@pytest.mark.parametrize(
    ("breaks_at", "expected"),
    [
        (None, ALL_CLEAN),
        ("start", {WHOLE_CELL: "error"}),
        ("three", ALL_CLEAN | {"three": "error"}),
        ("end", ALL_CLEAN | {WHOLE_CELL: "error"}),
    ],
)
def test_a_broken_stream_costs_what_was_not_finished(cell, runner, breaks_at, expected):
    runner.breaks_at = breaks_at
    assert verdicts(run(cell, runner)) == expected


def test_no_text_of_a_result_holds_a_secret_or_a_path_of_the_host(project, cell):
    said = f"{project.folder}/a.py cannot reach https://me:hunter2secret@host"
    texts = {"reason": said, "log": said, "blind": {"pool": said}, "unseen": {"a pool": said}}
    stored = Outcome("one", "inconclusive", **texts).reworded(
        Portable(cell, project.folder, "").text
    )
    assert str(stored).count("'a.py cannot reach https://host'") == len(texts)


def test_a_file_with_no_verdict_is_an_error(project, cell, runner):
    project.scenarios(silent="")
    assert verdicts(run(cell, runner)) == ALL_CLEAN | {"silent": "error"}


def test_one_name_in_two_files_is_an_error(project, cell, runner):
    project.write("scenarios/more/one.py", "")
    assert verdicts(run(cell, runner)) == ALL_CLEAN | {"one (scenarios/more/one.py)": "error"}


def test_an_empty_suite_or_folder_is_an_error(project, cell, runner):
    empty = project.write("empty/_helper.py", "").parent
    assert verdicts(run(replace(cell, scenarios=(empty,)), runner)) == {WHOLE_CELL: "error"}
    both = replace(cell, scenarios=(*cell.scenarios, empty))
    assert verdicts(run(both, runner)) == ALL_CLEAN | {"empty/": "error"}


@pytest.mark.parametrize(
    ("error", "dead", "verdict", "log"),
    [
        (BuildError("no", "the log"), None, "error", "the log"),
        (KeyError("a bug"), None, "error", "Traceback"),
        (Unavailable("no libfoo"), None, "not-run", ""),
        (Unavailable("no engine"), "the engine died", "error", ""),
    ],
)
def test_a_failed_build(cell, runner, error, dead, verdict, log):
    runner.build_error, runner.dead = error, dead
    [outcome] = run(cell, runner).outcomes
    assert (outcome.scenario, outcome.verdict) == (WHOLE_CELL, verdict)
    assert log in outcome.log


def test_a_result_saved_on_the_way_is_not_green(cell, runner):
    saved = []
    run(cell, runner, save=saved.append)
    assert verdicts(saved[0]) == {"one": "clean", WHOLE_CELL: "error"}
    assert verdicts(run(cell, runner, earlier=saved[0])) == ALL_CLEAN
    assert runner.judged == ["three", "two"]


@pytest.mark.parametrize(
    ("file", "repeated"),
    [
        ("README", []),
        ("scenarios/__pycache__/one.pyc", []),
        ("scenarios/one.py", ["one"]),
        ("scenarios/two.py", ["three", "two"]),
        ("scenarios/new.py", ["new"]),
        ("scenarios/_helper.py", [*ALL_CLEAN]),
        ("scenarios/data/kernel.cl", [*ALL_CLEAN]),
    ],
)
def test_resuming_repeats_what_an_edit_touches(project, cell, runner, file, repeated):
    earlier = run(cell, runner)
    project.write(file, "# edited")
    assert verdicts(run(cell, runner, earlier=earlier)).items() >= ALL_CLEAN.items()
    assert runner.judged == repeated


@pytest.mark.parametrize("change", ["environment", "probe", "timeout", "memory", "env"])
def test_resuming_repeats_everything_in_another_setting(cell, runner, change, monkeypatch):
    earlier = run(cell, runner)
    if change == "environment":
        runner.digest = "2"
    elif change == "probe":
        monkeypatch.setattr("leakmatrix.runners.measure.toolkit", lambda: Path("newer"))
    else:
        cell = replace(cell, **{change: {"A": "1"} if change == "env" else 7})
    run(cell, runner, earlier=earlier)
    assert runner.judged == [*ALL_CLEAN]


def test_only_a_gpu_cell_sees_a_card(cell, runner, monkeypatch, tmp_path):
    monkeypatch.setattr(gpus, "LOCKS", tmp_path)
    runner.cards = [Gpu(uuid=f"GPU-{name}", name=name, driver="580.1") for name in ("K40", "V100")]
    run(cell, runner)
    runner.gpu_access = "CDI"
    on_card = replace(cell, icd=parse_icd("nvidia"), driver=Driver(version="580", gpu="v100"))
    assert run(on_card, runner).environment.endswith("GPU through CDI")
    assert [each.variables["CUDA_VISIBLE_DEVICES"] for each in runner.launches] == ["", "GPU-V100"]


def test_the_job_says_who_the_cell_must_be(cell):
    packages = (
        Package(name="a", source=Release(version="1.0")),
        Package(name="b", source=Release(version=None)),
        Package(name="c", source=GitRef(url="u", ref="v2")),
    )
    job = job_for(replace(cell, packages=packages, icd=parse_icd("pocl-cuda@6.0")))
    assert (job.icd, job.packages) == ("pocl-cuda@6.0", {"a": "1.0", "b": None, "c": None})


def test_a_result_says_what_its_open_spellings_became():
    cell = Cell(
        axes=Axes(id="c", version=".", dependency="b==latest, c==1.0"),
        icd=parse_icd("pocl-pthreads"),
        packages=(
            Package(name="a", source=LocalPath(path=Path())),
            Package(name="b", source=Release(version=None)),
            Package(name="c", source=Release(version="1.0")),
        ),
    )
    built = [Installed(name="a", version="3", commit="ab" * 20, branch="fix", edited=True)]
    seen = Identity(packages={"a": "3", "B": "2.1", "c": "1.0"}, platform="OpenCL 3.0 PoCL 7.1")
    expected = {"version": "fix ababababab-dirty", "dependency": "b 2.1", "icd": "7.1"}
    assert resolved(cell, built, seen) == expected


def test_compare_can_name_the_scenarios_of_some_files(cell, runner):
    options = Options(quick=True, controls=False, scenarios={"scenarios/two.py": ["two"]})
    result = measure(cell, runner, base=cell.scenarios[0].parent, options=options)
    job = json.loads(runner.launches[0].arguments[1])
    assert verdicts(result) == {"two": "clean"}
    assert (job["only"], job["quick"], job["controls"]) == (["two"], True, False)
