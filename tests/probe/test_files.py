"""Which entries of a file are judged, and what a script finds beside it."""

from contextlib import nullcontext

import pytest
from trees import write

from leakmatrix.model.protocol import Job
from leakmatrix.probe import files
from leakmatrix.probe.suites.base import Suite
from leakmatrix.probe.suites.script import LARGEST_COPY, lend_files


class Listed(Suite):
    def entries(self):
        return [{"scenario": name, "skipped": "it is off"} for name in ("None", "a::One", "b::Two")]


@pytest.mark.parametrize(
    ("asked", "judged"), [(None, ["None", "a::One", "b::Two"]), ("Two", ["b::Two"])]
)
def test_only_a_name_that_was_asked_for_narrows_a_suite(monkeypatch, asked, judged):
    monkeypatch.setattr(files, "open_suite", lambda job, path: nullcontext(Listed(job, path, "")))
    outcomes = files.File(Job(scenario=asked), None, "build").outcomes()
    assert [outcome.scenario for outcome in outcomes] == judged


def test_a_script_gets_no_copy_of_large_data_behind_a_link(tmp_path):
    names = {"home/a.py": "read('small', 'data', 'weights')", "home/small/a": "", "disk/huge": ""}
    home, disk, scratch = write(tmp_path, names) / "home", tmp_path / "disk", tmp_path / "scratch"
    with (disk / "huge").open("wb") as huge:
        huge.truncate(LARGEST_COPY + 1)
    scratch.mkdir()
    (home / "data").mkdir()
    (home / "data/train").symlink_to(disk)
    (home / "weights").symlink_to(disk / "huge")
    lend_files(str(home / "a.py"), str(home), str(scratch))
    linked = {path.name: path.is_symlink() for path in scratch.iterdir()}
    assert linked == {"small": False, "data": True, "weights": True}
