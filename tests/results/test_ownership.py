"""We replace and remove only what we wrote."""

import os

import pytest

from leakmatrix.errors import UsageError
from leakmatrix.results import ownership

FOR_PEOPLE = ["index.html", "summary.md", "badge.svg", "comment.md", "report.md", "helper.py"]


@pytest.mark.parametrize("name", FOR_PEOPLE)
def test_our_file_is_replaced_wherever_it_is_copied_until_someone_edits_it(tmp_path, name):
    path = tmp_path / name
    ownership.write({path: b"first\n"})
    ownership.write({path: b"second\n"})
    assert ownership.body(path) == b"second\n"
    ours = path.read_bytes()
    path.write_bytes(ours.replace(b"\n", b"\r\n"))
    assert ownership.is_ours(path)
    for edited in (ours + b"my notes\n", ours.replace(b"second", b"mine")):
        path.write_bytes(edited)
        with pytest.raises(UsageError, match=name):
            ownership.write({tmp_path / "other.md": b"", path: b"third\n"})
        ownership.remove([path])
        assert {each.read_bytes() for each in tmp_path.iterdir()} == {edited}


@pytest.mark.parametrize(
    "name", [*FOR_PEOPLE, "table.json", "history.json", "junit.xml", "a.unfinished", "data.csv"]
)
@pytest.mark.parametrize(
    "text", ['{"format": 1, "rows": []}', '<?xml version="1.0"?><testsuites/>', "## On leakmatrix"]
)
def test_the_users_own_file_is_not_ours(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert not ownership.is_ours(tmp_path / name)


def test_a_link_a_folder_or_a_pipe_is_not_ours(tmp_path):
    ownership.write({tmp_path / "real.md": b""})
    (tmp_path / "link.md").symlink_to("real.md")
    (tmp_path / "dead.md").symlink_to("nowhere")
    (tmp_path / "folder.md").mkdir()
    os.mkfifo(tmp_path / "pipe.md")
    assert [path.name for path in tmp_path.iterdir() if ownership.is_ours(path)] == ["real.md"]
