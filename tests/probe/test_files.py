"""Which entries of a file are judged, and what a script finds beside it."""

from contextlib import nullcontext

import pytest
from trees import write

from leakmatrix.model.protocol import Job
from leakmatrix.probe import files
from leakmatrix.probe.suites import script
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
    linked = {str(path.relative_to(scratch)) for path in scratch.rglob("*") if path.is_symlink()}
    assert linked == {"data/train/huge", "weights"}
    assert {path.name for path in scratch.iterdir()} == {"small", "data", "weights"}


def test_a_folder_of_very_many_files_is_linked_as_a_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(script, "MOST_LENT", 2)
    home = write(tmp_path, {"home/a.py": "read('data')", "home/data/a": "", "home/data/b": ""})
    lend_files(str(home / "home/a.py"), str(home / "home"), str(tmp_path))
    assert (tmp_path / "data").resolve() == home / "home/data"
